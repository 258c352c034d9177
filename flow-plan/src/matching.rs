//! Expressions on the rows that a match has taken. Aggregates in conditions are kept up as a match grows, and those in
//! `select` are worked out at the end.

use std::sync::{Arc, OnceLock};

use flow_cep::{Condition, Match, Pattern, PatternBuilder};
use flow_core::{Fallible, Row, Timestamp, Value};
use flow_expr::engine::{Aggregator, Cell, Formula, Projection};
use smallvec::SmallVec;

/// One cell for each fold, or none before the first row.
pub type Summary = Vec<Cell>;

/// A value that comes from the rows that a match has taken. Expressions find these in their second row.
#[derive(Clone)]
pub enum Lookback {
    Last {
        step: String,
        column: usize,
    },
    /// An index into the folds.
    Fold(usize),
    /// The same in a condition, as if the candidate had been taken.
    FoldWithCandidate(usize),
}

/// An aggregate over one step's rows, or over all.
#[derive(Clone)]
pub struct Fold {
    pub step: Option<String>,
    pub aggregator: Aggregator,
    pub formula: Formula,
}

/// The folds of a pattern's conditions. Those are compiled one by one, so the folds are known only after the last.
#[derive(Clone, Default)]
pub struct Folds(Arc<OnceLock<Vec<Fold>>>);

impl Folds {
    /// A pattern with no steps yet, whose partial matches keep these up.
    pub fn builder(&self) -> PatternBuilder<Row, Summary> {
        let folds = self.clone();
        Pattern::summarizing(move |summary, step, row, time| add(folds.get(), summary, (step, time, row)))
    }

    pub fn condition(&self, formula: Formula, lookbacks: Vec<Lookback>) -> Condition<Row, Summary> {
        if lookbacks.is_empty() {
            return Condition::on_event(move |row: &Row| {
                formula.holds(&[row.values(), &[]], || row.to_string())
            });
        }
        let folds = self.clone();
        Condition::on_match(move |row: &Row, so_far| {
            let raw = || row.to_string();
            let earlier =
                look_back(&lookbacks, folds.get(), so_far.summary(), row, |step| so_far.last(step), raw)?;
            formula.holds(&[row.values(), &earlier], raw)
        })
    }

    pub fn set(&self, folds: Vec<Fold>) {
        self.0.get_or_init(|| folds);
    }

    fn get(&self) -> &[Fold] {
        self.0.get().map_or(&[], Vec::as_slice)
    }
}

fn add(folds: &[Fold], summary: &mut Summary, (step, time, row): (&str, Timestamp, &Row)) -> Fallible {
    summary.resize(folds.len(), Cell::EMPTY);
    let covers = |fold: &Fold| fold.step.as_ref().is_none_or(|own| own == step);
    for (Fold { aggregator, formula, .. }, cell) in folds.iter().zip(summary).filter(|(fold, _)| covers(fold))
    {
        let added = aggregator.of_row(row.values(), time).and_then(|own| aggregator.merge(cell, &own));
        added.map_err(|error| formula.failure(&error, row))?;
    }
    Ok(())
}

fn look_back<'a>(
    lookbacks: &[Lookback],
    folds: &[Fold],
    summary: &Summary,
    candidate: &Row,
    last: impl Fn(&str) -> Option<&'a Row>,
    raw: impl Fn() -> String,
) -> Fallible<SmallVec<[Value; 4]>> {
    let value = |lookback: &Lookback| match *lookback {
        Lookback::Last { ref step, column } => {
            Ok(last(step).map(|row| row.values()[column].clone()).unwrap_or_default())
        }
        Lookback::Fold(index) | Lookback::FoldWithCandidate(index) => {
            let (Fold { aggregator, formula, .. }, mut cell) =
                (&folds[index], summary.get(index).cloned().unwrap_or(Cell::EMPTY));
            let added = match lookback {
                Lookback::Fold(_) => Ok(()),
                _ => aggregator
                    .of_row(candidate.values(), Timestamp::MAX)
                    .and_then(|own| aggregator.merge(&mut cell, &own)),
            };
            added.and_then(|()| aggregator.finish(cell)).map_err(|error| formula.failure(&error, raw()))
        }
    };
    lookbacks.iter().map(value).collect()
}

/// Makes a row of a match. Its expressions read the match's first row, for the key.
#[derive(Clone)]
pub struct MatchSelect {
    pub projection: Projection,
    pub lookbacks: Vec<Lookback>,
    pub folds: Vec<Fold>,
}

impl MatchSelect {
    pub fn row(&self, found: &Match<Row>) -> Fallible<Row> {
        let raw = || serde_json::to_string(found).unwrap_or_default();
        let mut summary = Summary::new();
        if !self.folds.is_empty() {
            found.iter().try_for_each(|taken| add(&self.folds, &mut summary, taken))?;
        }
        let earlier = look_back(
            &self.lookbacks,
            &self.folds,
            &summary,
            found.first_event(),
            |step| found.last(step),
            raw,
        )?;
        self.projection.row(&[found.first_event().values(), &earlier], raw)
    }
}

//! `pattern`. Aggregates in conditions are kept up as a match grows; those in `select` are worked out at the end.

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use flow_cep::{Condition, Match, Pattern, PatternError, PatternModel, PatternOperator};
use flow_core::{Fallible, Row, TimeDomain, Timestamp, Value};
use flow_runtime::{StepStream, Stream};
use smallvec::SmallVec;

use super::computation::Step;
use super::lineage::Stores;
use super::pattern_scope::{Fold, Lookback, PatternScope};
use super::{Compiler, Table};
use crate::DocumentError;
use crate::error::{Checked, Place};
use crate::sql::{Cell, Formula, Projection};
use crate::tree::{Cursor, Located};

/// One cell for each fold, or none before the first row.
type Summary = Vec<Cell>;

/// Conditions are compiled one by one, and the folds are known only after the last.
type Folds = Arc<OnceLock<Vec<Fold>>>;

/// What compiling a pattern's conditions may fail with.
struct Failure(DocumentError);

impl From<PatternError> for Failure {
    fn from(error: PatternError) -> Self {
        Self(Place::default().fault(error))
    }
}

impl Compiler<'_, '_> {
    pub(super) fn pattern(&mut self, step: &mut Step<'_>, node: Cursor<'_>) -> Checked<Table> {
        let (model, input) = (node.read::<PatternModel<Located>>()?, self.keyed(step)?);
        let (steps, key, schema, sql) = (model.step_names(), step.outline.group_by, input.schema, step.sql);
        let scope =
            |key| PatternScope { sql, steps: &steps, schema, key, lookbacks: Vec::new(), folds: Vec::new() };

        let (mut in_conditions, folds) = (scope(None), Folds::default());
        let kept_up = folds.clone();
        let builder = Pattern::summarizing(move |summary, step, row, time| {
            add(kept_up.get().map_or(&[], Vec::as_slice), summary, (step, time, row))
        });
        let compile = |text: &Located| {
            Ok::<_, Failure>(condition(
                sql.condition(text, &mut in_conditions).map_err(Failure)?,
                std::mem::take(&mut in_conditions.lookbacks),
                &folds,
            ))
        };
        let builder =
            model.add_to(builder, compile).map_err(|Failure(error)| error.or_at(node.node.place))?;
        let pattern = builder
            .max_partial_matches(self.limits.partial_matches)
            .build()
            .map_err(|error| culprit(node, &error).unwrap_or(node).fault(error))?;
        let described: Vec<_> = folds
            .get_or_init(|| in_conditions.folds)
            .iter()
            .map(|fold| fold.aggregator.sql.clone())
            .collect();

        let described = sql.setting(&described, ", ");
        step.stores = Stores::Rows;
        let mut in_select = scope(Some(key));
        let projection = sql.projection(step.node, &mut in_select)?;
        let select = Arc::new(Select { projection, lookbacks: in_select.lookbacks, folds: in_select.folds });
        let matches = Rc::new(input.rows.process(step.name, move |setup| {
            setup.setting("key", key);
            setup.setting("input", schema);
            described.declare("aggregates in conditions", setup);
            PatternOperator::new(setup, pattern.clone(), TimeDomain::EventTime)
        }));
        self.add_late(step, "late", schema, &matches);
        let selected = select.clone().of(step.name, &matches);
        step.errors.extend([matches.errors(), selected.errors()]);
        for output in ["timeouts", "dropped"] {
            let stream = format!("{}.{output}", step.name);
            // `select` may fail for a partial match, which must not matter while nobody wants those.
            if self.is_read(&stream) {
                let selected = select.clone().of(step.name, &matches.side_output(output));
                step.errors.push(selected.errors());
                self.streams.add(stream, select.projection.schema, move || (*selected).clone());
            } else {
                self.streams.add_unread(stream);
            }
        }
        Ok(Table { rows: (*selected).clone(), schema: select.projection.schema })
    }
}

/// The step that an error is about.
fn culprit<'a>(parent: Cursor<'a>, error: &PatternError) -> Option<Cursor<'a>> {
    let PatternError::Step { step: name, .. } = error else {
        return parent.get("after_match").filter(|_| matches!(error, PatternError::UnknownStep { .. }));
    };
    let is_named =
        |step: Cursor<'_>| step.get("name").is_some_and(|own| own.text().is_ok_and(|own| own == *name));
    parent
        .get("steps")
        .or(parent.get("group"))?
        .items()
        .into_iter()
        .rev()
        .find_map(|step| if is_named(step) { Some(step) } else { culprit(step, error) })
}

fn add(folds: &[Fold], summary: &mut Summary, (step, time, row): (&str, Timestamp, &Row)) -> Fallible {
    summary.resize(folds.len(), Cell::EMPTY);
    for (fold, cell) in folds.iter().zip(summary).filter(|(fold, _)| fold.covers(step)) {
        fold.aggregator.merge(
            cell,
            &fold.aggregator.of_row(row.values(), time).map_err(|error| fold.formula.failure(&error, row))?,
        );
    }
    Ok(())
}

fn look_back<'a>(
    lookbacks: &[Lookback],
    folds: &[Fold],
    summary: &Summary,
    last: impl Fn(&str) -> Option<&'a Row>,
    raw: impl Fn() -> String,
) -> Fallible<SmallVec<[Value; 4]>> {
    let value = |lookback: &Lookback| match *lookback {
        Lookback::Last { ref step, column } => {
            Ok(last(step).map(|row| row.values()[column].clone()).unwrap_or_default())
        }
        Lookback::Fold(index) => {
            let (fold, cell) = (&folds[index], summary.get(index).cloned().unwrap_or(Cell::EMPTY));
            fold.aggregator.finish(cell).map_err(|error| fold.formula.failure(&error, raw()))
        }
    };
    lookbacks.iter().map(value).collect()
}

fn condition(formula: Formula, lookbacks: Vec<Lookback>, folds: &Folds) -> Condition<Row, Summary> {
    if lookbacks.is_empty() {
        return Condition::on_event(move |row: &Row| formula.holds(&[row.values(), &[]], || row.to_string()));
    }
    let folds = folds.clone();
    Condition::on_match(move |row: &Row, so_far| {
        let raw = || row.to_string();
        let earlier = look_back(
            &lookbacks,
            folds.get().map_or(&[], Vec::as_slice),
            so_far.summary(),
            |step| so_far.last(step),
            raw,
        )?;
        formula.holds(&[row.values(), &earlier], raw)
    })
}

struct Select {
    projection: Projection,
    lookbacks: Vec<Lookback>,
    folds: Vec<Fold>,
}

impl Select {
    fn of(self: Arc<Self>, name: &str, matches: &Stream<Match<Row>>) -> StepStream<Row> {
        matches.try_filter_map(name, move |found, _| {
            let (mut summary, raw) = (Summary::new(), || serde_json::to_string(&found).unwrap_or_default());
            if !self.folds.is_empty() {
                found.iter().try_for_each(|taken| add(&self.folds, &mut summary, taken))?;
            }
            let earlier = look_back(&self.lookbacks, &self.folds, &summary, |step| found.last(step), raw)?;
            self.projection.row(&[found.first_event().values(), &earlier], raw).map(Some)
        })
    }
}

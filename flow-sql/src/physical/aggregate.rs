//! `GROUP BY`.

use flow_core::{Fallible, Span};
use flow_expr::engine::{Aggregator, Expr, Formula};
use flow_options::engine::Place;
use flow_plan::engine::{Note, RelationalKind};

use super::{Builder, Field, Role, Rows, Stateful};
use crate::logical::{Aggregate, Id, Measure, Term};

/// The aggregators of one step, in the order of their meanings.
pub(super) struct Measures {
    pub(super) aggregators: Vec<(Aggregator, Formula)>,
    pub(super) fields: Vec<Field>,
    /// What checkpoints compare.
    pub(super) setting: String,
    /// For people.
    pub(super) names: String,
}

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, rows: Rows, aggregate: &Aggregate, at: Place) -> Fallible<Rows> {
        let Aggregate { keys, windows, measures, ttl } = aggregate;
        match windows {
            Some(windows) => self.window_aggregate(rows, keys, windows, measures, windows.at),
            None if !rows.is_updating() && rows.window_in(keys).is_some() => {
                self.by_bounds(rows, keys, measures, at)
            }
            None => self.updating(rows, keys, measures, *ttl, at),
        }
    }

    pub(super) fn updating(
        &mut self,
        rows: Rows,
        keys: &[Id],
        measures: &[Measure],
        ttl: Option<Span>,
        at: Place,
    ) -> Fallible<Rows> {
        let kind = if measures.is_empty() { "distinct" } else { "aggregate" };
        let step = self.name_with_state(kind, keys, &[&rows]);
        let rows = self.for_state(rows, &step, at)?;
        let (keys, Measures { aggregators, fields, setting, names }) =
            (rows.in_order(keys), self.measures(&rows, measures)?);
        let keeps_values = |(one, _): &(Aggregator, _)| {
            one.collects()
                || (rows.is_updating() && one.retraction() != flow_expr::engine::Retraction::Inverse)
        };
        let grows_with = match (keys.is_empty(), aggregators.iter().any(keeps_values)) {
            (_, true) => Some("the values of each group"),
            (false, _) => Some("a row for each group"),
            _ => None,
        };
        let note = Note {
            text: format!("{}{}", if names.is_empty() { kind } else { &names }, self.by(&keys)),
            grows_with,
        };
        let fields =
            keys.iter().map(|&id| Field::new(id, rows.meaning_of(id), Role::Plain)).chain(fields).collect();
        let unique_keys = vec![(0..keys.len()).collect()];
        let spec = Stateful {
            step,
            at,
            keys: vec![keys],
            kind: RelationalKind::Aggregate(aggregators),
            ttl,
            settings: vec![("aggregates", setting)],
            note,
        };
        Ok(Rows { unique_keys, ..self.stateful(&[rows], spec, fields, true)? })
    }

    /// It reads the columns of `rows` by position, and is known by its meaning.
    pub(super) fn aggregator(&self, rows: &Rows, measure: &Measure) -> Fallible<(Aggregator, Formula)> {
        let mut aggregator = measure.aggregator.clone();
        aggregator.sql = aggregator.describe(&|_, id| rows.meaning_of(id));
        for expr in aggregator.exprs_mut() {
            *expr = rows.placed(expr)?;
        }
        Ok((aggregator, self.formula(&Term { expr: Expr::NULL, sql: measure.sql.clone() })))
    }

    pub(super) fn measures(&self, rows: &Rows, measures: &[Measure]) -> Fallible<Measures> {
        let mut all = measures
            .iter()
            .map(|measure| Ok((self.aggregator(rows, measure)?, measure.column)))
            .collect::<Fallible<Vec<_>>>()?;
        all.sort_by(|((one, _), _), ((other, _), _)| one.sql.cmp(&other.sql));
        let described: Vec<_> = all
            .iter()
            .map(|((one, _), _)| format!("{} of {} as {}", one.sql, one.input, one.result))
            .collect();
        Ok(Measures {
            fields: all.iter().map(|((one, _), id)| Field::new(*id, one.sql.clone(), Role::Plain)).collect(),
            setting: described.join(", "),
            names: all.iter().map(|(_, id)| self.columns.name(*id)).collect::<Vec<_>>().join(", "),
            aggregators: all.into_iter().map(|(aggregator, _)| aggregator).collect(),
        })
    }
}

//! Where rows come from.

use std::collections::BTreeSet;

use flow_core::engine::stable_hash;
use flow_core::{Column, Fallible, Row, Schema, Span, Timestamp, Value};
use flow_expr::engine::{Expr, Op, Typed};
use flow_format::engine::CHANGE_COLUMN;
use flow_options::engine::Place;
use flow_plan::engine::{
    EventTime, Note, Operator, Relation, RelationalKind, Retiming, RowTime, Source, change_column,
};
use flow_runtime::engine::{Aspect, Description};

use super::{Builder, Field, Role, Rows, Stateful};
use crate::connectors::{self, Reading};
use crate::logical::{Id, Scan, Term, reads};

/// A script trusts its event times, as Flink does.
const ANY_TIME: Span = Span::days(10_000 * 366);

impl Builder<'_> {
    pub(super) fn scan(&mut self, scan: &Scan, needed: &BTreeSet<Id>) -> Fallible<Rows> {
        let Scan { table, config, columns, time } = scan;
        let options: Vec<_> =
            table.options.iter().map(|option| format!("{}={}", option.key, option.value)).collect();
        let (name, at) = (self.names.lasting(table.name.value.clone(), &options.join(",")), table.name.at);
        let for_time = time
            .iter()
            .flat_map(|time| time.computed.as_ref().map_or(vec![time.column], |term| reads(&term.expr)));
        let wanted: BTreeSet<Id> = needed.iter().copied().chain(for_time.clone()).collect();
        let is_metadata =
            |id: &Id| columns.iter().any(|(place, own)| own == id && !table.columns[*place].is_physical());
        let is_timed_by_changes = time.is_some() && for_time.clone().all(|id| is_metadata(&id));
        let places = columns.iter().filter(|(_, id)| wanted.contains(id)).map(|(place, _)| *place).collect();
        let Reading { mut endpoint, columns: read, tombstone, normalizes, passes_over, max_rate, idle_after } =
            connectors::reading(table, &places, config, self.surroundings)?;
        endpoint.name.clone_from(&name);

        let mut schema = endpoint.columns.schema().columns().to_vec();
        let mut fields = Vec::new();
        for &(place, id) in columns {
            let Some(&position) = read.get(&place) else { continue };
            let column = &table.columns[place];
            let value = self
                .binder
                .cast(Typed::slot(0, position, schema[position].kind().clone()), &column.kind)
                .map_err(|fault| column.name.at.fault(fault))?;
            let meaning = format!("{}.{}", table.name.value, column.name.value);
            fields.push(Field {
                value: Term::at(value.expr, &column.name.value, column.name.at),
                ..Field::new(id, meaning, Role::Plain)
            });
        }
        let (mut computed, mut event_time) = (Vec::new(), None);
        if let Some(time) = time {
            let own = |id| fields.iter().find(|field: &&Field| field.id == id);
            if let Some(term) = &time.computed {
                let meaning = term
                    .expr
                    .describe(&|_, id| own(id).map(|field| field.meaning.clone()).unwrap_or_default());
                computed.push(
                    self.formula(
                        &term.with(term.expr.with_slots(|_, id| {
                            own(id).map_or(Expr::NULL, |field| field.value.expr.clone())
                        })),
                    ),
                );
                fields.push(Field {
                    value: term.with(Expr::column(schema.len())),
                    ..Field::new(time.column, meaning, Role::Plain)
                });
                schema.push(Column::new(self.columns.name(time.column), self.columns.kind(time.column)));
            }
            for field in fields.iter_mut().filter(|field| field.id == time.column) {
                field.role = Role::EventTime(None);
                self.plan.descriptions.push(Description::new(
                    &name,
                    Aspect::EventTime,
                    "time",
                    field.meaning.clone(),
                    stable_hash(&field.meaning),
                ));
                // A tombstone has no value to take a time from. The row that it deletes brings its own.
                let never = Expr::Literal(Timestamp::from_millis(0).into());
                let own = field.value.expr.clone();
                let expr = match (tombstone, schema.iter().position(|column| column.name() == CHANGE_COLUMN))
                {
                    (Some(column), _) => Op::Case { has_value: false }.of([Expr::column(column), never, own]),
                    // Nor has a delete of Debezium's, unless the database logs whole rows.
                    (None, Some(change)) if normalizes => {
                        let is_delete = Op::Same.of([Expr::column(change), Expr::Literal("-D".into())]);
                        let is_timeless = Op::And.of([is_delete, Op::IsNull.of([own.clone()])]);
                        Op::Case { has_value: false }.of([is_timeless, never, own])
                    }
                    _ => own,
                };
                event_time = Some(EventTime {
                    of_row: RowTime { expr, kind: self.columns.kind(time.column), unit: None },
                    shown: self.columns.name(time.column).to_owned(),
                    out_of_order: Some(time.delay),
                    idle_after,
                    advance_when_idle: config.advance_when_idle,
                    max_ahead: Some(ANY_TIME),
                    place: at,
                });
            }
        }
        if let Some(column) = tombstone {
            let kind = Op::Case { has_value: false }.of([
                Expr::column(column),
                Expr::Literal("-D".into()),
                Expr::Literal("+U".into()),
            ]);
            computed.push(self.formula(&Term::at(kind, &name, at)));
            schema.push(change_column());
        }
        let names: Vec<_> = read.keys().map(|&place| &*table.columns[place].name.value).collect();
        let note = Note {
            text: format!(
                "{}, reading {}",
                endpoint.kind,
                if names.is_empty() { "no column".to_owned() } else { names.join(", ") }
            ),
            grows_with: None,
        };
        let source = Source {
            endpoint,
            unnest: None,
            computed,
            time: event_time,
            max_rate,
            row_size: config.row_size,
            passes_over,
            is_table: false,
        };
        let relation =
            self.add(&name, at, Vec::new(), Operator::Source(Box::new(source)), Schema::new(schema)?)?;
        self.plan.note(&relation, note);

        let key =
            table.primary_key.iter().map(|column| table.position(column)).collect::<Fallible<Vec<_>>>()?;
        let primary_key = key
            .iter()
            .map(|place| read.get(place).copied())
            .collect::<Option<_>>()
            .filter(|_| !key.is_empty());
        let rows = Rows {
            fields,
            primary_key,
            sources: [name.clone()].into(),
            ..Rows::after(&[], relation, Vec::new(), name)
        };
        let key = columns.iter().filter(|(place, _)| key.contains(place)).map(|(_, id)| *id);
        if !normalizes {
            return Ok(rows);
        }
        let mut rows = self.normalize(rows, key.collect(), config.ttl, at)?;
        // A delete brings the row that it takes back. It keeps its own time if it has one, and otherwise takes that row's.
        if let Some(time) = time.as_ref().filter(|_| tombstone.is_none() && !is_timed_by_changes) {
            let step = self.name("time");
            rows = self.materialize(rows, &step, at)?;
            let retime = Operator::Retime(Retiming::AtLeast { column: rows.position(time.column)? });
            rows.relation = self.add(&step, at, vec![rows.relation.clone()], retime, rows.relation.schema)?;
        } else if tombstone.is_some() {
            let times = rows.fields.iter_mut().filter(|field| field.role != Role::Plain);
            times.for_each(|field| field.role = Role::EventTime(Some(Span::ZERO)));
        }
        Ok(rows)
    }

    /// Gives each update and delete the row that it replaces.
    fn normalize(&mut self, mut rows: Rows, key: Vec<Id>, ttl: Option<Span>, at: Place) -> Fallible<Rows> {
        let step = self.name_with_state("latest", &key, &[&rows]);
        rows.drop_old_versions();
        let rows = self.for_state(rows, &step, at)?;
        let fields = rows.fields.clone();
        let positions: Vec<_> = key.iter().map(|&id| rows.position(id)).collect::<Fallible<_>>()?;
        let note =
            Note { text: format!("the latest row{}", self.by(&key)), grows_with: Some("a row for each key") };
        let spec = Stateful {
            step,
            at,
            keys: vec![key],
            kind: RelationalKind::Normalize,
            ttl,
            settings: Vec::new(),
            note,
        };
        Ok(Rows {
            unique_keys: vec![positions.clone()],
            primary_key: Some(positions),
            ..self.stateful(&[rows], spec, fields, true)?
        })
    }

    pub(super) fn values(&mut self, columns: &[Id], rows: &[Vec<Value>], at: Place) -> Fallible<Rows> {
        let field =
            |(position, id): (usize, &Id)| Field::new(*id, format!("values.{}", position + 1), Role::Plain);
        let fields: Vec<_> = columns.iter().enumerate().map(field).collect();
        let schema = self.schema(&fields, false)?;
        let rows: Vec<_> = rows.iter().map(|values| Row::of_values(schema, values.iter().cloned())).collect();
        // A source that has ended is never read again, so other rows must make another source.
        let hash = stable_hash(
            &rows
                .iter()
                .flat_map(Row::values)
                .map(|value| value.to_json().to_string() + ",")
                .collect::<String>(),
        );
        let (step, note) = (
            self.name(&format!("values-{:08x}", hash as u32)),
            Note { text: format!("{} fixed", rows.len()), grows_with: None },
        );
        let relation = self.add(&step, at, Vec::new(), Operator::Values(rows), schema)?;
        self.plan.note(&relation, note);
        Ok(Rows::after(&[], relation, fields, step))
    }

    /// `time` is the column for its event time, if that is needed.
    pub(super) fn given(
        &mut self,
        relation: &Relation,
        name: &str,
        columns: &[Id],
        time: Option<Id>,
        at: Place,
    ) -> Fallible<Rows> {
        let field = |&id: &Id| Field::new(id, format!("{name}.{}", self.columns.name(id)), Role::Plain);
        let mut rows = Rows {
            sources: [name.to_owned()].into(),
            ..Rows::after(&[], relation.clone(), columns.iter().map(field).collect(), name.to_owned())
        };
        if let Some(time) = time {
            let (step, all) = (self.name("time-of"), relation.schema.columns().iter().cloned());
            let schema =
                Schema::new(all.chain([Column::new(self.columns.name(time), self.columns.kind(time))]))?;
            rows.relation =
                self.add(&step, at, vec![relation.clone()], Operator::Retime(Retiming::Stamp), schema)?;
            let value = Term::at(Expr::column(relation.schema.len()), self.columns.name(time), at);
            rows.fields.push(Field {
                value,
                ..Field::new(time, format!("the time of {name}"), Role::EventTime(None))
            });
        }
        Ok(rows)
    }
}

impl Rows {
    /// Leaves out the first half of each update, for a reader that goes by key.
    pub(super) fn drop_old_versions(&mut self) {
        let is_old = |column| Op::Same.of([Expr::column(column), Expr::Literal("-U".into())]);
        let condition =
            self.change().map(|column| Term { expr: Op::Not.of([is_old(column)]), sql: "".into() });
        self.conditions.splice(..0, condition);
    }
}

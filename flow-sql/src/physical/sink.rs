//! Where rows go.

use flow_connector::Changes;
use flow_core::engine::stable_hash;
use flow_core::{Fallible, Type};
use flow_expr::engine::{Expr, Op, Typed};
use flow_plan::engine::{Note, Operator, Relation, RelationalKind};
use flow_relational::OnConflict;
use flow_runtime::engine::{Aspect, Description};

use super::{Builder, Field, Role, Rows, Stateful, without_roles};
use crate::connectors::{self, TOMBSTONE};
use crate::error::invalid;
use crate::logical::{Id, Output, Term};
use crate::table::Table;

impl Builder<'_> {
    /// Gives the rows of those that have no table.
    pub(super) fn outputs(&mut self, outputs: &[Output]) -> Fallible<Vec<Relation>> {
        let is_same = |one: &Output, other: &Output| {
            one.table
                .as_ref()
                .zip(other.table.as_ref())
                .is_some_and(|(one, other)| std::sync::Arc::ptr_eq(one, other))
        };
        let (mut results, mut sinks) = (Vec::new(), Vec::<&str>::new());
        for (position, output) in outputs.iter().enumerate() {
            match &output.table {
                None => {
                    let rows = self.query(output)?;
                    let schema = self.schema_named(
                        output.query.columns.iter().map(|(name, id)| (&**name, *id)),
                        rows.is_updating(),
                    )?;
                    results.push(self.materialize_as(rows, schema, &output.name, output.at)?.relation);
                }
                Some(_) if outputs[..position].iter().any(|earlier| is_same(earlier, output)) => {}
                Some(table) => {
                    let count = sinks.iter().filter(|name| **name == output.name).count();
                    let name = if count == 0 {
                        output.name.clone()
                    } else {
                        format!("{}-{}", output.name, count + 1)
                    };
                    sinks.push(&output.name);
                    self.sink(
                        &name,
                        table,
                        &outputs.iter().filter(|other| is_same(other, output)).collect::<Vec<_>>(),
                        outputs.iter().filter(|other| other.name == output.name).count() > 1,
                    )?;
                }
            }
        }
        Ok(results)
    }

    /// Its fields are the output's columns.
    fn query(&mut self, output: &Output) -> Fallible<Rows> {
        self.owner.clone_from(&output.name);
        let rows = self.rows(&output.query.rel)?;
        Ok(Rows {
            fields: output
                .query
                .ids()
                .into_iter()
                .map(|id| rows.field(id).cloned())
                .collect::<Fallible<_>>()?,
            ..rows
        })
    }

    fn sink(&mut self, name: &str, table: &Table, outputs: &[&Output], has_namesake: bool) -> Fallible {
        let first = outputs[0];
        let mut writing = connectors::writing(table, &first.config, self.surroundings)?;
        let mut queries = Vec::new();
        for output in outputs {
            self.statement = if has_namesake { output.sql.clone() } else { String::new() };
            let rows = self.query(output)?;
            if rows.is_updating() && writing.changes == Changes::Inserts {
                let rule = format!(
                    "can only have rows added, but `{}` updates and deletes them. Write to upsert-kafka, to jdbc with a PRIMARY KEY, or with the format debezium-json, or group by a window",
                    rows.made_by
                );
                return Err(invalid(output.at, format_args!("`{name}`"), rule));
            }
            let rows = self.settled(rows, table, output, writing.changes)?;
            queries.push(self.without_nulls(rows, table, output)?);
        }
        if queries.iter().any(Rows::is_updating) || writing.has_tombstones {
            writing.take_changes()?;
        }
        let (schema, step) = (writing.endpoint.columns.schema(), format!("{name}.select"));
        let mut inputs = Vec::new();
        for mut rows in queries {
            if writing.has_tombstones {
                let is_gone = Op::In(["-D".into(), "-U".into()].into())
                    .of([rows.change().map_or(Expr::Literal("+I".into()), Expr::column)]);
                let id = self.columns.add(TOMBSTONE, Some(Type::Boolean));
                rows.fields.push(Field {
                    value: Term::at(is_gone, "", first.at),
                    ..Field::new(id, String::new(), Role::Plain)
                });
            }
            // Metadata is written in the connector's own type.
            for (field, column) in rows.fields.iter_mut().zip(schema.columns()) {
                field.value.expr = self
                    .binder
                    .cast(Typed::new(field.value.expr.clone(), self.columns.kind(field.id)), column.kind())?
                    .expr;
            }
            inputs.push(self.materialize_as(rows, schema, &step, first.at)?.relation);
        }
        let rows = if inputs.len() == 1 {
            inputs.remove(0)
        } else {
            self.add(&step, first.at, inputs, Operator::Union, schema)?
        };
        name.clone_into(&mut writing.endpoint.name);
        let note = Note { text: writing.endpoint.kind.clone(), grows_with: None };
        let sink = self.add(
            name,
            table.name.at,
            vec![rows],
            Operator::Sink(Some(Box::new(writing.endpoint))),
            schema,
        )?;
        self.plan.note(&sink, note);
        let layout = table.options.iter().filter(|option| {
            ["path", "topic", "table-name"].contains(&&*option.key) || option.key.ends_with("format")
        });
        let layout =
            layout.map(|option| &*option.value).chain(table.partitioned_by.iter().map(|name| &*name.value));
        let layout = layout.collect::<Vec<_>>().join(", ");
        self.plan.descriptions.push(Description::new(
            name,
            Aspect::Rule,
            "layout",
            layout.clone(),
            stable_hash(&layout),
        ));
        let sql = outputs.iter().map(|output| &*output.sql).collect::<Vec<_>>().join("; ");
        self.plan.descriptions.push(Description::new(
            name,
            Aspect::Rule,
            "query",
            sql.clone(),
            stable_hash(&sql),
        ));
        Ok(())
    }

    /// Makes the rows have one for each value of the table's key, where they might not.
    fn settled(
        &mut self,
        mut rows: Rows,
        table: &Table,
        output: &Output,
        changes: Changes,
    ) -> Fallible<Rows> {
        let is_of_key =
            |(name, _): &&(String, Id)| table.primary_key.iter().any(|column| column.value == *name);
        let key: Vec<Id> = output.query.columns.iter().filter(is_of_key).map(|(_, id)| *id).collect();
        if key.is_empty() || changes == Changes::Inserts {
            return match output.on_conflict {
                Some(_) => Err(invalid(
                    output.at,
                    "ON CONFLICT",
                    "is for a table that has a PRIMARY KEY and takes updates",
                )),
                None => Ok(rows),
            };
        }
        let own_keys = |rows: &Rows| {
            rows.unique_keys
                .iter()
                .chain(rows.primary_key.iter().filter(|_| rows.is_updating()))
                .cloned()
                .collect::<Vec<_>>()
        };
        let is_unique = own_keys(&rows).iter().any(|own| rows.covers(&key, own));
        let may_conflict = !is_unique
            && (rows.is_updating()
                || output.on_conflict.is_some_and(|choice| choice != OnConflict::KeepLast));
        if output
            .config
            .settles
            .map_or(may_conflict, |settles| settles && (may_conflict || rows.is_updating()))
        {
            let (step, order) = (
                self.name_with_state("settle", &key, &[&rows]),
                rows.fields.iter().map(|field| field.id).collect::<Vec<_>>(),
            );
            let stored = self.for_state(rows, &step, output.at)?;
            let positions = key.iter().map(|&id| stored.position(id)).collect::<Fallible<_>>()?;
            let note = Note { text: format!("one row{}", self.by(&key)), grows_with: Some("every row") };
            let kind = RelationalKind::Settle(output.on_conflict.unwrap_or(OnConflict::KeepLast));
            let spec = Stateful {
                step,
                at: output.at,
                keys: vec![key.clone()],
                kind,
                ttl: output.config.ttl,
                settings: Vec::new(),
                note,
            };
            let fields = without_roles(&stored.fields);
            let settled = self.stateful(&[stored], spec, fields, true)?;
            let fields = order.into_iter().map(|id| settled.field(id).cloned()).collect::<Fallible<_>>()?;
            rows = Rows { fields, unique_keys: vec![positions], ..settled };
        }
        // The new row replaces the old by itself, if it is sure to come and to have the same key.
        let is_same_key = |own: &Vec<usize>| {
            rows.covers(&key, own)
                && key.iter().all(|&id| rows.position(id).is_ok_and(|column| own.contains(&column)))
        };
        if changes == Changes::Upserts && !rows.is_filtered && rows.unique_keys.iter().any(is_same_key) {
            rows.drop_old_versions();
        }
        Ok(rows)
    }

    fn without_nulls(&mut self, mut rows: Rows, table: &Table, output: &Output) -> Fallible<Rows> {
        let written = table.columns.iter().filter(|column| column.is_written());
        for (position, column) in written.enumerate().filter(|(_, column)| column.is_required) {
            let value = &mut rows.fields[position].value;
            if output.config.drops_nulls {
                rows.conditions.push(value.with(Op::Not.of([Op::IsNull.of([value.expr.clone()])])));
            } else {
                let arguments = vec![
                    Typed::new(value.expr.clone(), column.kind.clone()),
                    Typed::literal(&*column.name.value, Type::String),
                ];
                *value = Term::at(
                    self.binder.built_in("$not_null", arguments)?.expr,
                    format_args!("INSERT INTO {}", output.name),
                    output.at,
                );
            }
        }
        Ok(rows)
    }
}

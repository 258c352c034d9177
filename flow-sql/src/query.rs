//! A query over streams that a job has already.

use std::path::Path;

use flow_core::engine::{Payload, RecordType};
use flow_core::{Data, Fallible, Result, Row, Schema};
use flow_expr::{Function, Functions};
use flow_options::engine::Place;
use flow_plan::Registry;
use flow_plan::engine::{
    Node, Operator, Plan, Relation, RowMaker, Site, change_column, is_changelog, split_change,
};
use flow_relational::Change;
use flow_runtime::{Pipeline, Stream};

use crate::catalog::Catalog;
use crate::connectors::Surroundings;
use crate::error::invalid;
use crate::job::Job;
use crate::limits::with_room;
use crate::syntax::{self, Action};

/// Adds the query in `sql`, which may come after `SET` statements, to `plan`. Its steps are named after `name`.
#[doc(hidden)]
pub fn add_query(
    plan: &mut Plan,
    name: &str,
    sql: &str,
    streams: &[(String, Relation)],
    functions: &Functions,
) -> Fallible<Relation> {
    let (mut catalog, mut job) = (Catalog::new(functions), Job::default());
    let statements = syntax::statements(&mut syntax::parser(sql)?)?;
    let wrong = |at| invalid(at, "the SQL of a step", "must be one query, after any SET statements");
    let (last, settings) = statements.split_last().ok_or_else(|| wrong(Place::default()))?;
    for statement in settings {
        let Action::Set(setting) = &statement.action else { return Err(wrong(statement.at)) };
        catalog.set(setting)?;
    }
    let Action::Select(query) = &last.action else { return Err(wrong(last.at)) };
    job.planner(&catalog, streams).result(name, query, String::new())?;
    let surroundings = Surroundings {
        registry: &Registry::new(),
        variables: Default::default(),
        base: Path::new(""),
        given: None,
    };
    Ok(job.build(plan, &catalog, &surroundings)?.remove(0))
}

/// A query of Flink's SQL over streams of a pipeline. Each stream also has the column `event_time`, which is its time attribute.
#[must_use]
pub struct Query {
    sql: String,
    tables: Vec<(String, Schema, Stream<Row>)>,
    functions: Functions,
}

flow_core::debug_by_name!(for Query);

impl Query {
    /// One query, after any `SET` statements.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), tables: Vec::new(), functions: Functions::new() }
    }

    /// Lets it read `records` as the table `name`, with a column for each of their fields.
    pub fn table<T: Data>(self, name: &str, records: &Stream<T>) -> Self {
        let schema = Schema::of::<T>().all_nullable();
        let maker = RowMaker::new(name, RecordType::serializable::<T>(), schema);
        let rows = records.try_map(&format!("{name}.rows"), move |record| maker.row(&Payload::new(record)));
        self.rows(name, schema, &rows)
    }

    /// The same for rows, which must all have `schema`.
    pub fn rows(mut self, name: &str, schema: Schema, rows: &Stream<Row>) -> Self {
        self.tables.push((name.to_owned(), schema, rows.clone()));
        self
    }

    /// The same for changes of such rows.
    pub fn changelog(self, name: &str, schema: Schema, changes: &Stream<Change<Row>>) -> Result<Self> {
        let schema = Schema::new(schema.columns().iter().cloned().chain([change_column()]))
            .map_err(flow_core::Error::invalid)?;
        let rows = changes.map(move |Change { kind, record }| {
            Row::of_values(schema, record.into_values().chain([kind.symbol().into()]))
        });
        Ok(self.rows(name, schema, &rows))
    }

    /// Lets it call `function`.
    pub fn sql_function(self, function: Function) -> Self {
        Self { functions: self.functions.with(function), ..self }
    }

    /// Adds it to `pipeline`, in steps whose names start with `name`. A query that updates its result is refused.
    pub fn inserts(&self, pipeline: &Pipeline, name: &str) -> Result<Stream<Row>> {
        Ok(self.add_to(pipeline, name, false)?.1)
    }

    /// The same for any query.
    pub fn changes(&self, pipeline: &Pipeline, name: &str) -> Result<Stream<Change<Row>>> {
        let (schema, rows) = self.add_to(pipeline, name, true)?;
        let own = &schema.columns()[..schema.len() - usize::from(is_changelog(schema))];
        let own = Schema::new(own.iter().cloned()).map_err(flow_core::Error::invalid)?;
        Ok(rows.map(move |row| split_change(row).map(|values| Row::of_values(own, values))))
    }

    fn add_to(&self, pipeline: &Pipeline, name: &str, may_update: bool) -> Result<(Schema, Stream<Row>)> {
        with_room(None, || {
            let (mut plan, mut given) = (Plan::new(name), Vec::new());
            for (index, (table, schema, _)) in self.tables.iter().enumerate() {
                let site = Site { kind: "stream", step: table.clone(), place: Place::default() };
                given.push((
                    table.clone(),
                    plan.add(Node {
                        site,
                        inputs: Vec::new(),
                        operator: Operator::Given(index),
                        schema: *schema,
                    }),
                ));
            }
            let result = add_query(&mut plan, name, &self.sql, &given, &self.functions)?;
            if is_changelog(result.schema) && !may_update {
                return Err(invalid(
                    Place::default(),
                    format_args!("the query `{name}`"),
                    "updates its result; take it with `changes`",
                ));
            }
            let streams: Vec<_> = self.tables.iter().map(|(.., rows)| rows.clone()).collect();
            Ok((
                result.schema,
                plan.lower_onto(pipeline, &streams, &Registry::new(), None)?.swap_remove(result.node),
            ))
        })
    }
}

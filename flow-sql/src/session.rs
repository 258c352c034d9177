//! Statements one at a time, for a shell. Each query is a job of its own.

use std::path::Path;

use flow_core::{Fallible, Result, Row, Schema};
use flow_expr::engine::{TokenKind, flink_name, reference};
use flow_plan::Registry;
use flow_plan::engine::{Node, Operator, Plan, Site};
use flow_runtime::{Pipeline, Stream};

use crate::catalog::{Catalog, Object};
use crate::connectors::{self, Surroundings};
use crate::error::unknown;
use crate::job::Job;
use crate::limits::with_room;
use crate::syntax::{self, Action, Name, Statement};

const NAME: &str = "select";

pub struct Session {
    catalog: Catalog,
    registry: Registry,
    waiting: std::vec::IntoIter<Statement>,
    file: Option<String>,
}

/// What a statement has come to.
pub enum Outcome {
    Done,
    Lines(Vec<String>),
    Job(Pipeline),
    /// The caller gives `rows` a sink, and runs the pipeline.
    Query {
        pipeline: Pipeline,
        schema: Schema,
        rows: Stream<Row>,
        /// After so many rows, no more can come.
        limit: Option<u64>,
    },
}

/// Whether `text` ends in a whole statement, or in a mistake that no more text could mend.
pub fn is_complete(text: &str) -> bool {
    let Ok(parser) = syntax::parser(text) else { return text.len() > crate::limits::BYTES.1 };
    let is = |token: &flow_expr::engine::Token, word: &str| {
        matches!(token.kind, TokenKind::Word | TokenKind::Symbol) && token.text.eq_ignore_ascii_case(word)
    };
    let tokens = parser.rest();
    let opened = tokens.windows(2).rposition(|pair| is(&pair[0], "STATEMENT") && is(&pair[1], "SET"));
    let is_open = opened.is_some_and(|start| {
        !tokens[start..].windows(2).any(|pair| is(&pair[0], ";") && is(&pair[1], "END"))
    });
    tokens.last().is_none_or(|last| is(last, ";") && !is_open)
}

impl Session {
    pub fn new(registry: &Registry) -> Self {
        Self {
            catalog: Catalog::new(registry.sql_functions()),
            registry: connectors::with_own(registry),
            waiting: Vec::new().into_iter(),
            file: None,
        }
    }

    /// Its statements take the place of any that are waiting.
    pub fn enter(&mut self, text: &str) -> Result<()> {
        self.enter_from(None, || Ok(text.to_owned()))
    }

    pub fn enter_file(&mut self, path: &Path) -> Result<()> {
        self.enter_from(Some(path.display().to_string()), || crate::script::read(path))
    }

    /// For statements that come through a pipe.
    pub fn enter_all_of(&mut self, input: impl std::io::Read + Send) -> Result<()> {
        self.enter_from(None, || crate::script::read_from(input))
    }

    fn enter_from(
        &mut self,
        file: Option<String>,
        text: impl FnOnce() -> Fallible<String> + Send,
    ) -> Result<()> {
        self.waiting =
            with_room(file.as_deref(), || Ok(syntax::statements(&mut syntax::parser(&text()?)?)?))?
                .into_iter();
        self.file = file;
        Ok(())
    }

    /// Carries out the next statement that is waiting.
    pub fn next_outcome(&mut self) -> Option<Result<Outcome>> {
        let (statement, file) = (self.waiting.next()?, self.file.clone());
        Some(with_room(file.as_deref(), || {
            Ok(self.execute(&statement.action).map_err(|fault| statement.at.fault(fault))?)
        }))
    }

    /// The names of its tables, views and columns, and of all functions.
    pub fn names(&self) -> Vec<String> {
        let tables = self
            .catalog
            .objects
            .values()
            .filter_map(|object| if let Object::Table(table) = object { Some(table) } else { None });
        let columns = tables.flat_map(|table| &table.columns).map(|column| column.name.value.clone());
        self.catalog.names().map(str::to_owned).chain(columns).chain(self.functions()).collect()
    }

    fn functions(&self) -> Vec<String> {
        let built_in = reference()
            .into_iter()
            .flat_map(|(_, entries)| entries)
            .flat_map(|entry| entry.signature.split('(').next().unwrap_or_default().split('|'));
        let all: std::collections::BTreeSet<_> = built_in
            .chain(self.registry.sql_functions().names())
            .filter(|name| !name.starts_with('$'))
            .collect();
        all.into_iter().map(str::to_uppercase).collect()
    }

    fn execute(&mut self, action: &Action) -> Fallible<Outcome> {
        Ok(match action {
            Action::Show("SET") => Outcome::Lines(
                self.catalog
                    .settings
                    .values()
                    .map(|setting| format!("'{}' = '{}'", setting.key, setting.value))
                    .collect(),
            ),
            Action::Show("FUNCTIONS") => Outcome::Lines(self.functions()),
            Action::Show(what) => {
                let shown = self
                    .catalog
                    .objects
                    .iter()
                    .filter(|(_, object)| *what == "TABLES" || matches!(object, Object::View(_)));
                Outcome::Lines(shown.map(|((name, _), _)| name.clone()).collect())
            }
            Action::Describe(name) => Outcome::Lines(self.describe(name)?),
            Action::Explain(inner) => {
                let plan = Self::plan(inner, &mut self.catalog.clone(), &self.registry)?;
                Outcome::Lines(plan.explain().lines().map(str::to_owned).collect())
            }
            _ => {
                let plan = Self::plan(action, &mut self.catalog, &self.registry)?;
                let (Some(last), pipeline) = (plan.nodes().last(), Pipeline::new(NAME)) else {
                    return Ok(Outcome::Done);
                };
                match (plan.lower_onto(&pipeline, &[], &self.registry, None)?.pop(), action) {
                    (Some(rows), Action::Select(query)) => {
                        let limit = query.limit.filter(|_| !flow_plan::engine::is_changelog(last.schema));
                        Outcome::Query { pipeline, schema: last.schema, rows, limit }
                    }
                    _ => Outcome::Job(pipeline),
                }
            }
        })
    }

    /// It has no nodes unless `action` has a query to run.
    fn plan(action: &Action, catalog: &mut Catalog, registry: &Registry) -> Fallible<Plan> {
        let (mut job, mut plan) = (Job::default(), Plan::new(NAME));
        match action {
            Action::Select(query) => job.planner(catalog, &[]).result(NAME, query, String::new())?,
            _ => job.execute(action, String::new, catalog)?,
        }
        for rows in job.build(
            &mut plan,
            catalog,
            &Surroundings { registry, variables: Default::default(), base: Path::new(""), given: None },
        )? {
            let site = Site { kind: "query", step: NAME.to_owned(), place: Default::default() };
            plan.add(Node { site, schema: rows.schema, inputs: vec![rows], operator: Operator::Sink(None) });
        }
        Ok(plan)
    }

    fn describe(&self, name: &Name) -> Fallible<Vec<String>> {
        let mut job = Job::default();
        let columns = match self
            .catalog
            .get(&name.value)
            .ok_or_else(|| unknown(name.at, "table", &name.value, self.catalog.names()))?
        {
            Object::Table(table) => job.planner(&self.catalog, &[]).table(table, name)?.columns,
            Object::View(view) => job.planner(&self.catalog, &[]).view(view, name)?.columns,
        };
        Ok(columns
            .iter()
            .map(|(name, id)| format!("{name} {}", flink_name(&job.logical.columns.kind(*id))))
            .collect())
    }
}

//! What all computations share, and the simplest: filtering and projecting, `unnest` and `dedupe`.

use std::collections::BTreeMap;

use flow_core::{Schema, StepConfig};
use flow_expr::engine::{Formula, Tables};
use flow_plan::engine::{Calc, Keying, Node, Operator, Relation, Site};

use super::Compiler;
use super::lineage::Stores;
use super::sql::Sql;
use super::written::Written;
use crate::ComputationOutline;
use crate::error::Checked;
use crate::tree::Cursor;

const OPERATORS: [&str; 8] = ["window", "join", "pattern", "rules", "dedupe", "function", "unnest", "sql"];
const COMMON: [&str; 4] = ["from", "where", "key", "select"];
const OF_WINDOWS: [&str; 2] = ["having", "allowed_lateness"];
const OF_FUNCTIONS: [&str; 4] = ["parameters", "outputs", "external", "max_iterations"];

/// A computation while it is being compiled.
pub(super) struct Step<'a> {
    pub(super) site: Site,
    pub(super) node: Cursor<'a>,
    pub(super) sql: Sql<'a>,
    pub(super) outline: ComputationOutline,
    pub(super) stores: Stores,
    /// The expressions of its key.
    pub(super) key: Vec<String>,
}

/// The input of a stateful computation.
pub(super) struct Keyed {
    pub(super) inputs: Vec<Relation>,
    pub(super) key: Keying,
    pub(super) schema: Schema,
    /// The name by which expressions may qualify its columns.
    pub(super) name: String,
}

impl<'a> Compiler<'a> {
    pub(super) fn computation(&mut self, name: &'a str, node: Cursor<'a>) -> Checked<()> {
        let operator = node
            .allow(&[&COMMON[..], &OPERATORS, &OF_WINDOWS, &OF_FUNCTIONS].concat())?
            .one_of(&OPERATORS)?;
        for (owner, keys, rule) in [
            ("window", &OF_WINDOWS[..], "needs a `window`"),
            ("function", &OF_FUNCTIONS, "needs a `function`"),
        ] {
            if operator.is_none_or(|(key, _)| key != owner) {
                node.forbid(keys, rule)?;
            }
        }
        let outline = ComputationOutline {
            name: name.to_owned(),
            inputs: Vec::new(),
            outputs: vec![name.to_owned()],
            group_by: Schema::new([]).map_err(|error| node.fault(error))?,
            routing_only: Vec::new(),
            function: None,
            config: StepConfig::new(),
            schemas: BTreeMap::new(),
        };
        let written = Written::of(node);
        let mut step = Step {
            site: Site { kind: "computation", step: name.to_owned(), place: node.node.place },
            node,
            sql: Sql { step: name, binder: self.binder, written: &written },
            stores: Stores::Nothing,
            key: Vec::new(),
            outline,
        };
        let main = match operator {
            Some(("window", window)) => self.window(&mut step, window)?,
            Some(("join", join)) => self.join(&mut step, join)?,
            Some(("pattern", _)) => self.pattern(&mut step)?,
            Some(("rules", rules)) => self.rules(&mut step, rules)?,
            Some(("dedupe", dedupe)) => self.dedupe(&mut step, dedupe)?,
            Some(("unnest", list)) => self.unnest(&mut step, list)?,
            Some(("sql", sql)) => self.query(&mut step, sql)?,
            Some((_, function)) => self.function(&mut step, function)?,
            None => self.plain(&mut step)?,
        };
        self.describe_rules(name, node);
        self.describe_columns(&step, main.schema);
        self.streams.add_step(&step.site, main);
        self.plan.outline.computations.push(step.outline);
        Ok(())
    }

    fn plain(&mut self, step: &mut Step<'_>) -> Checked<Relation> {
        let (name, input) = self.united(step)?;
        let conditions = step.conditions(&name, input.schema)?;
        if conditions.is_empty() && step.node.get("select").is_none() {
            // It changes nothing, but should have its place in the graph and the metrics.
            return Ok(self.plan.calc(&step.site, input, Calc::default()));
        }
        self.project(step, &name, input, conditions)
    }

    fn unnest(&mut self, step: &mut Step<'_>, list: Cursor<'_>) -> Checked<Relation> {
        let (name, input) = self.united(step)?;
        let unnest = step.sql.unnest(&list.read()?, &name, input.schema)?;
        let projection = step.sql.projection(step.node, &mut Tables::new([(&*name, unnest.schema)]))?;
        let schema = projection.schema;
        let calc = Calc { conditions: step.conditions(&name, unnest.schema)?, projection: Some(projection) };
        Ok(self.plan.add(Node {
            site: step.site.clone(),
            inputs: vec![input],
            operator: Operator::Unnest(unnest, calc),
            schema,
        }))
    }

    fn dedupe(&mut self, step: &mut Step<'_>, dedupe: Cursor<'_>) -> Checked<Relation> {
        let within = dedupe.allow(&["within"])?.require("within")?.read()?;
        let Keyed { inputs, key, schema, name } = self.keyed(step)?;
        let site = step.site.at(dedupe.node.place);
        let passed = self.plan.add(Node { site, inputs, operator: Operator::Dedupe { key, within }, schema });
        step.stores = Stores::Rows;
        self.streams.add_side(&step.site, "late", schema, &passed);
        self.project(step, &name, passed, Vec::new())
    }

    fn project(
        &mut self,
        step: &Step<'_>,
        table: &str,
        input: Relation,
        conditions: Vec<Formula>,
    ) -> Checked<Relation> {
        let projection = step.sql.projection(step.node, &mut Tables::new([(table, input.schema)]))?;
        Ok(self.plan.project(&step.site, input, conditions, projection))
    }

    fn inputs(&mut self, step: &mut Step<'_>) -> Checked<Vec<Relation>> {
        let (names, inputs) = self.streams_of_one_schema(step.node.require("from")?)?.into_iter().unzip();
        step.outline.inputs = names;
        Ok(self.plan.alike(&step.site, inputs))
    }

    /// The input of a stateless computation, and its name.
    fn united(&mut self, step: &mut Step<'_>) -> Checked<(String, Relation)> {
        let inputs = self.inputs(step)?;
        let (name, input) = (step.outline.inputs[0].clone(), self.plan.union(&step.site, inputs));
        step.keying(&name, input.schema)?;
        Ok((name, input))
    }

    /// The inputs, filtered by `where`, and their `key`.
    pub(super) fn keyed(&mut self, step: &mut Step<'_>) -> Checked<Keyed> {
        let inputs = self.inputs(step)?;
        let (name, schema) = (step.outline.inputs[0].clone(), inputs[0].schema);
        let conditions = step.conditions(&name, schema)?;
        let inputs =
            inputs.into_iter().map(|input| self.plan.filter(&step.site, input, conditions.clone())).collect();
        Ok(Keyed { inputs, key: step.keying(&name, schema)?, schema, name })
    }
}

impl Step<'_> {
    /// Compiles `key`, and notes it in the outline.
    pub(super) fn keying(&mut self, table: &str, schema: Schema) -> Checked<Keying> {
        let (keying, expressions) = self.sql.keying(self.node, table, schema)?;
        (self.outline.group_by, self.key) = (keying.schema, expressions);
        Ok(keying)
    }

    /// Its `where`, if it has one.
    pub(super) fn conditions(&self, table: &str, schema: Schema) -> Checked<Vec<Formula>> {
        let condition = |sql| self.sql.condition(&sql, &mut Tables::new([(table, schema)]));
        self.node.optional("where")?.into_iter().map(condition).collect()
    }
}

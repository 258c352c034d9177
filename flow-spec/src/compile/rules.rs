//! `rules`: patterns that arrive as rows while the job runs.

use std::sync::Arc;

use flow_cep::Rule;
use flow_core::{Column, Fallible, Row, Schema, Type};
use flow_expr::engine::Binder;
use flow_plan::engine::{Keying, Operator, Relation, RuleCompiler, Rules, Summary};

use super::computation::{Keyed, Step};
use super::pattern::Compiled;
use super::sql::Sql;
use super::written::Written;
use super::{Compiler, on_deep_stack};
use crate::DocumentError;
use crate::error::{Checked, Fault};
use crate::tree::{self, Cursor, Syntax};

/// All of a computation that its rules are compiled against.
struct Surroundings {
    step: String,
    binder: Binder,
    input: Schema,
    key: Keying,
    partial_matches: usize,
}

impl Compiler<'_> {
    pub(super) fn rules(&mut self, step: &mut Step<'_>, node: Cursor<'_>) -> Checked<Relation> {
        step.node.forbid(&["select"], "does not go with `rules`; each rule has its own")?;
        let Keyed { mut inputs, key, schema: input, .. } = self.keyed(step)?;
        let from = node.allow(&["from"])?.require("from")?;
        let (names, changes): (Vec<_>, _) = self.streams_of_one_schema(from)?.into_iter().unzip();
        let changes = self.plan.union(&step.site, changes);
        let column = |name: &str, kind: Type| {
            let found = changes
                .schema
                .index_of(name)
                .filter(|&index| *changes.schema.columns()[index].kind() == kind);
            let wanted = "a stream with the columns `id`, a string, and `rule`, of type json";
            found.ok_or_else(|| from.fault(Fault::expected(wanted, changes.schema)))
        };
        let columns = [column("id", Type::String)?, column("rule", Type::Json)?];
        inputs.push(changes);
        step.outline.inputs.extend(names);

        let compiler = Arc::new(Surroundings {
            step: step.site.step.clone(),
            binder: self.binder.clone(),
            input,
            key: key.clone(),
            partial_matches: self.limits.partial_matches,
        });
        let schema = Schema::new([Column::new("rule", Type::String), Column::new("match", Type::Json)]);
        let schema = schema.map_err(|error| node.fault(error))?;
        Ok(self.add_matching(
            step,
            inputs,
            Operator::Rules(Box::new(Rules { key, columns, compiler })),
            schema,
        ))
    }
}

impl Surroundings {
    fn compile_here(&self, json: &str) -> Checked<Compiled> {
        // Whoever sends rules must not get at the job's environment, so `${NAME}` is plain text here.
        let rule = Cursor { node: &tree::parse(json, Syntax::Json)?, variables: None };
        if json.starts_with("\"{") {
            return Err(rule.expected("an object, and not a string that holds one"));
        } else if !rule.is_map() {
            return Err(rule.expected("an object with a `pattern` and a `select`"));
        }
        let sql = Sql { step: &self.step, binder: &self.binder, written: &Written::default() };
        sql.pattern(rule.allow(&["pattern", "select"])?, self.input, &self.key, self.partial_matches)
    }
}

impl RuleCompiler for Surroundings {
    fn respell(&self, json: &str) -> String {
        // Respelling would hide some faults, such as a key that is there twice.
        match tree::parse(json, Syntax::Json) {
            Ok(_) => flow_format::engine::canonical_json(json).to_string(),
            Err(_) => json.to_owned(),
        }
    }

    fn compile(&self, json: &str) -> Fallible<Rule<Row, Row, Summary>> {
        // A line and a column in the respelled text would mislead.
        let compiled =
            on_deep_stack(|| self.compile_here(json))?.map_err(|error| DocumentError::unplaced(error.into()));
        let Compiled { pattern, kept_up, select } = compiled?;
        Ok(Rule::new(pattern, move |found| select.row(found)).summary_labelled(&kept_up.join(", ")))
    }
}

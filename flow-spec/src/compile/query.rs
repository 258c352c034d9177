//! `sql`: a whole query over a computation's streams.

use flow_core::{Column, Schema};
use flow_plan::engine::{Node, Operator, Relation, is_changelog};

use super::Compiler;
use super::computation::Step;
use crate::error::{Checked, Fault};
use crate::tree::Cursor;

/// The column in which a result that updates has `+I`, `-U`, `+U` or `-D`.
const CHANGE: &str = "change";

#[derive(Debug, thiserror::Error)]
#[error("in `sql`, {fault}")]
struct InQuery {
    fault: flow_core::BoxError,
}

impl Compiler<'_> {
    pub(super) fn query(&mut self, step: &mut Step<'_>, sql: Cursor<'_>) -> Checked<Relation> {
        step.node.forbid(&["where", "key", "select"], "does not go with `sql`; say it in the query")?;
        // A query's text reaches checkpoints and messages, so it must hold no secret.
        let text = sql.verbatim().text()?;
        if text.contains("${") {
            return Err(sql.fault(Fault::Misplaced {
                key: "sql".to_owned(),
                rule: "cannot have variables; use them in a computation before or after it",
            }));
        }
        let streams = self.aliased(step)?;
        let rows = flow_sql::engine::add_query(
            &mut self.plan,
            step.sql.step,
            &text,
            &streams,
            self.registry.sql_functions(),
        );
        let rows = rows.map_err(|fault| sql.fault(InQuery { fault }))?;
        if !is_changelog(rows.schema) {
            return Ok(self.plan.calc(&step.site, rows, Default::default()));
        }
        let mut columns = rows.schema.columns().to_vec();
        columns[rows.schema.len() - 1] = Column::new(CHANGE, flow_core::Type::String);
        let schema = Schema::new(columns).map_err(|twice| sql.fault(twice))?;
        Ok(self.plan.add(Node {
            site: step.site.clone(),
            inputs: vec![rows],
            operator: Operator::Relabel,
            schema,
        }))
    }
}

//! The plan in words.

use std::collections::BTreeSet;
use std::fmt::Write;

use flow_expr::engine::Expr;

use crate::operator::{Calc, Operator};
use crate::plan::{Node, Note, Plan, Relation};
use crate::relational::is_changelog;

impl Plan {
    pub fn note(&mut self, rows: &Relation, note: Note) {
        self.notes.insert(rows.node, note);
    }

    /// A tree for each sink, with a line for each node. A node that several read is spelled out once.
    pub fn explain(&self) -> String {
        let sinks =
            self.nodes.iter().enumerate().filter(|(_, node)| matches!(node.operator, Operator::Sink(_)));
        let mut waiting: Vec<_> = sinks.map(|(index, _)| (index, 0)).rev().collect();
        let (mut text, mut shown) = (String::new(), BTreeSet::new());
        while let Some((index, depth)) = waiting.pop() {
            let node = &self.nodes[index];
            text += &"  ".repeat(depth);
            if !shown.insert(index) {
                let _ = writeln!(text, "the rows of `{}`, as above", node.site.step);
                continue;
            }
            let _ = writeln!(text, "{}", self.line(index, node));
            waiting.extend(node.inputs.iter().rev().map(|input| (input.node, depth + 1)));
        }
        text
    }

    fn line(&self, index: usize, node: &Node) -> String {
        let kind = match &node.operator {
            Operator::Calc(calc) => return calculation(calc, node),
            Operator::Union => return "union".to_owned(),
            Operator::Relabel
            | Operator::Unnest(..)
            | Operator::Retime(_)
            | Operator::Relational(_)
            | Operator::Given(_) => "step",
            Operator::Source(_) | Operator::Values(_) => "source",
            Operator::Dedupe { .. } => "dedupe",
            Operator::Window(_) => "window",
            Operator::Join(_) | Operator::Lookup(_) => "join",
            Operator::Pattern(_) => "pattern",
            Operator::Rules(_) => "rules",
            Operator::Function(_) => "function",
            Operator::Side(_) | Operator::Errors => "another output of",
            Operator::Sink(_) => "sink",
        };
        let note = self.notes.get(&index);
        let mut line = format!("{kind} `{}`", node.site.step);
        line.extend(note.map(|note| format!(": {}", note.text)));
        line += if is_changelog(node.schema) { " [updates]" } else { "" };
        line.extend(
            note.and_then(|note| note.grows_with).map(|what| format!(" [UNBOUNDED STATE: keeps {what}]")),
        );
        line
    }
}

fn calculation(calc: &Calc, node: &Node) -> String {
    let words = |expr: &Expr| {
        format!(
            "{:.200}",
            expr.describe(&|_, index| node.inputs[0].schema.columns()[index].name().to_owned())
        )
    };
    let item =
        |(column, formula): (&flow_core::Column, &flow_expr::engine::Formula)| match words(&formula.expr) {
            same if same == column.name() => same,
            other => format!("{other} AS {}", column.name()),
        };
    let select = calc.projection.iter().map(|projection| {
        let items = projection.schema.columns().iter().zip(&projection.formulas).map(item);
        format!("select {}", items.collect::<Vec<_>>().join(", "))
    });
    let conditions: Vec<_> = calc.conditions.iter().map(|condition| words(&condition.expr)).collect();
    let filter = (!conditions.is_empty()).then(|| format!("where {}", conditions.join(" AND ")));
    select
        .chain(filter)
        .reduce(|select, filter| format!("{select} {filter}"))
        .unwrap_or_else(|| "select *".to_owned())
}

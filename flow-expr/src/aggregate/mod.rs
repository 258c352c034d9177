//! Aggregates. A call is one or more *aggregators*, each of which keeps a [`Cell`], and an expression over their values.

mod aggregator;
mod cell;
mod retraction;
mod sketches;
mod table;
mod tally;

use flow_core::Fallible;

pub use aggregator::Aggregator;
pub(crate) use aggregator::Kind;
pub use cell::Cell;
pub(crate) use cell::{Custom, CustomAggregate, CustomState};
pub use retraction::Retraction;
pub(crate) use table::{Parts, TABLE, bind, names};
pub use tally::Tally;

use crate::error::SqlError;
use crate::syntax::{Ast, Syntax};

/// A call of an aggregate, for the scope to bind against the rows that it ranges over.
pub struct AggregateCall<'a> {
    pub name: String,
    /// The call in one spelling. Checkpoints hold it.
    pub sql: String,
    pub arguments: &'a [Ast],
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<&'a Ast>,
}

impl<'a> AggregateCall<'a> {
    pub fn of(tree: &'a Ast) -> Fallible<Self> {
        let Syntax::Call(call) = &tree.syntax else {
            return Err(SqlError::Misplaced {
                name: tree.to_string(),
                rule: "is not a call of an aggregate",
            }
            .into());
        };
        let name = call.name.value.to_lowercase();
        let (arguments, filter) = tree.operands.split_at(tree.operands.len() - usize::from(call.has_filter));
        let sql = name.clone() + &tree.to_string()[call.name.to_string().len()..];
        Ok(Self {
            name,
            sql,
            arguments,
            is_distinct: call.is_distinct,
            ignores_nulls: call.ignores_nulls,
            filter: filter.first(),
        })
    }

    /// For `count(*)` or `count(TABLE.*)`, any table.
    pub fn star(&self) -> Option<Option<&'a str>> {
        match self.arguments {
            [Ast { syntax: Syntax::Star(path), .. }] if self.name == "count" && !self.is_distinct => {
                Some(path.first().map(|table| &*table.value))
            }
            _ => None,
        }
    }
}

//! SQL expressions: parsed by `sqlparser`, checked and resolved to slots once, then evaluated for each row.

mod aggregate;
mod bind;
mod call;
mod cast;
mod error;
mod eval;
mod numbers;
mod parse;
mod scope;
mod select;
mod tally;
mod text;
mod typed;
mod written;

pub(crate) use aggregate::{Aggregator, Cell};
pub(crate) use bind::Binder;
pub(crate) use call::AggregateCall;
pub(crate) use error::{EvalError, SqlError};
pub(crate) use eval::{Expr, Rows};
pub(crate) use parse::conjuncts;
pub(crate) use scope::{Scope, Tables};
pub(crate) use select::{Formula, Projection, Sql, SqlFault};
pub(crate) use tally::Tally;
pub(crate) use typed::{Typed, unify};
pub(crate) use written::{Setting, Written, words};

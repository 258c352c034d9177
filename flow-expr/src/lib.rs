//! SQL expressions over rows: their syntax, their types, and the functions and aggregates that they can call.
//!
//! Documents and scripts both stand on this crate. A program can add a [`Function`] of its own, or use an [`Expression`] by
//! itself:
//!
//! ```
//! use flow_core::{Row, Schema};
//! use flow_expr::{Expression, Function, Functions};
//!
//! let mask = Function::scalar("mask(card string required) -> string", |of: &Row| {
//!     Ok(format!("****{}", of.get::<&str>("card")?.get(12..).ok_or("the number is too short")?))
//! })?;
//! let schema = Schema::parse([("card", "string")])?;
//! let shown = Expression::compile("concat('card ', mask(card))", schema, &Functions::new().with(mask))?;
//! let row = Row::builder(schema).set("card", "4000123412341234").build()?;
//! assert_eq!(shown.evaluate(&row)?.to_string(), "card ****1234");
//! # Ok::<(), flow_core::BoxError>(())
//! ```

#[doc(hidden)]
mod aggregate;
#[doc(hidden)]
mod analysis;
#[doc(hidden)]
mod arithmetic;
#[doc(hidden)]
mod bind;
mod calendar;
#[doc(hidden)]
mod call;
#[doc(hidden)]
mod cast;
#[doc(hidden)]
mod describe;
#[doc(hidden)]
mod error;
#[doc(hidden)]
mod expr;
mod expression;
#[doc(hidden)]
mod formula;
#[doc(hidden)]
mod functions;
mod json_path;
#[doc(hidden)]
mod operators;
#[doc(hidden)]
mod reference;
mod registered;
#[doc(hidden)]
mod settings;
#[doc(hidden)]
mod syntax;
#[doc(hidden)]
mod typed;

pub use expression::Expression;
pub use registered::{Function, Functions, Items};

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::aggregate::{AggregateCall, Aggregator, Cell, Retraction, Tally};
    pub use crate::arithmetic::Operator;
    pub use crate::bind::{Binder, Scope, Tables};
    pub use crate::cast::flink_text;
    pub use crate::error::{EvalError, SqlError};
    pub use crate::expr::{Expr, Op, Rows};
    pub use crate::formula::{Formula, Origin, Projection, Secrets, words};

    pub use crate::functions::Entry;
    pub use crate::reference::{reference, reference_page};
    pub use crate::settings::{Dialect, Settings};
    pub use crate::syntax::{
        Ast, CallSyntax, Ident, Length, Parser, SelectItem, Syntax, Token, TokenKind, TypeName, flink_name,
    };
    pub use crate::typed::{Typed, Typing, canonical, has_json};
}

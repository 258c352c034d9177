//! Text to a tree, and back.
//!
//! The tokens are `sqlparser`'s. The grammar and the printer are ours, since Flink's forms of calls and types are in none of
//! that crate's dialects, and since checkpoints hold printed expressions, whose text must never change.

mod calls;
mod cursor;
mod expressions;
mod print;
mod tree;
mod types;

pub use cursor::{Parser, Token, TokenKind};
pub(crate) use tree::CastStyle;
pub use tree::{Ast, CallSyntax, Ident, SelectItem, Syntax};
pub use types::{Length, TypeName, flink_name};

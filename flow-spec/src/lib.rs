//! Pipeline documents: YAML, JSON or YSON text with SQL expressions, compiled to the same pipeline that the typed
//! builder makes. `docs/documents.md` lists the keys.
//!
//! This crate knows no connector. Sources, sinks and Rust functions come from a [`Registry`].
//!
//! ```
//! use flow_spec::{Document, Registry, Syntax};
//!
//! let text = "
//! sources:
//!   payments: { file: { path: payments.jsonl }, schema: { card: string, cents: int64 } }
//! computations:
//!   large: { from: payments, where: cents > 5000, select: [card, cents / 100.0 AS euros] }
//! ";
//! let outline = Document::parse(text, Syntax::Yaml)?.outline(&Registry::new())?;
//! assert_eq!(outline.schema_of("large").unwrap().to_string(), "{ card: string, euros: double }");
//! # Ok::<(), flow_core::Error>(())
//! ```

mod compile;
mod document;
mod error;
mod limits;
mod rule_check;
mod tree;
mod ytsaurus;

pub use document::Document;
pub use flow_connector::Connection;
pub use flow_expr::{Function, Items};
pub use flow_options::PlacedError as DocumentError;
pub use flow_plan::{ComputationOutline, Outline, Registry};
pub use tree::Syntax;

/// What the harnesses and the command need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use flow_options::{Size, SizeError};

    pub use crate::rule_check::RuleVerdict;
    pub use flow_plan::engine::{AnyComputation, Emitted, Instance, KEY_COLUMNS, RowMaker, StandIns};
}

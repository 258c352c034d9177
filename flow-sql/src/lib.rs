//! Apache Flink's SQL, compiled to the same pipeline that the typed builder makes. A script that Flink runs gives the same final
//! tables here, or is refused before any row is read.
//!
//! ```
//! use flow_runtime::RunOptions;
//! use flow_sql::{Registry, Script};
//!
//! let script = Script::new(
//!     "CREATE TABLE rolls (eyes INT) WITH (
//!        'connector' = 'datagen', 'number-of-rows' = '60', 'fields.eyes.min' = '1', 'fields.eyes.max' = '6');
//!      SELECT eyes, COUNT(*) FROM rolls GROUP BY eyes;",
//! );
//! assert!(script.explain(&Registry::new())?.contains("UNBOUNDED STATE"));
//! script.compile(&Registry::new())?.run(RunOptions::without_checkpoints())?;
//! # Ok::<(), flow_core::Error>(())
//! ```
//!
//! A statement is parsed (`syntax`), checked against the catalog (`bind`), made cheaper (`rewrite`), and given operators (`physical`).

mod bind;
mod catalog;
mod config;
mod connectors;
mod error;
mod job;
mod limits;
mod logical;
mod physical;
mod query;
mod rewrite;
mod script;
#[doc(hidden)]
mod session;
mod syntax;
mod table;

pub use flow_expr::{Function, Items};
pub use flow_plan::Registry;
pub use query::Query;
pub use script::Script;

/// What documents and the command need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::query::add_query;
    pub use crate::session::{Outcome, Session, is_complete};
}

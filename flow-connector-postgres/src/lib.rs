//! PostgreSQL: an exactly-once [`PostgresSink`] that appends or upserts, a bounded [`PostgresSource`], and a [`PostgresLookup`] for
//! lookup joins. `docs/postgres.md` has the rules.
//!
//! ```
//! use flow_connector_postgres::{Database, PostgresSink, RowMapping};
//!
//! #[derive(Clone, serde::Serialize, serde::Deserialize)]
//! struct Total {
//!     card: String,
//!     cents: i64,
//! }
//!
//! let database = Database::new("postgresql://flow@db.example.com/shop")?.password("secret");
//! let sink = PostgresSink::new(&database, "totals", RowMapping::<Total>::of()).key(&["card"])?.into_sink();
//! # Ok::<(), flow_core::Error>(())
//! ```

mod database;
mod error;
mod lookup;
mod options;
mod scan;
mod sink;
mod table;
mod text;
mod tls;

pub use database::Database;
pub use flow_checkpoint::{MissingMarker, Refused};
pub use flow_format::RowMapping;
pub use lookup::PostgresLookup;
pub use options::connectors;
pub use scan::PostgresSource;
pub use sink::PostgresSink;

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::table::describe;
}

//! The seam between Flow's front ends and its connectors: sources, sinks and formats of rows, made by name from options.
//!
//! A connector's crate gives its [`Connectors`]. Each factory in them gets a [`Connection`], which has a schema and options and
//! does not say whether a document or a script wrote them. A factory that needs a format asks the connection for one, so any
//! format works with any connector.
//!
//! ```
//! use flow_connector::{AnyDecoder, Connection, Connectors, Format};
//! use flow_core::{Fallible, Row, Schema};
//! use flow_format::Decoder;
//!
//! /// A row for each word of a message.
//! #[derive(Clone)]
//! struct Words(Schema);
//!
//! impl Decoder for Words {
//!     type Record = Row;
//!
//!     fn decode(&mut self, word: &[u8]) -> Fallible<Row> {
//!         Ok(Row::builder(self.0).set("word", str::from_utf8(word)?).build()?)
//!     }
//!
//!     fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
//!         message.split(|byte| *byte == b' ').try_for_each(|word| Ok(rows.push(self.decode(word)?)))
//!     }
//! }
//!
//! struct WordsFormat;
//!
//! impl Format for WordsFormat {
//!     fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
//!         Ok(AnyDecoder::new(Words(connection.schema())))
//!     }
//! }
//!
//! let connectors = Connectors::new().format("words", WordsFormat);
//! ```

mod abilities;
mod any;
mod backfill;
mod built_in;
mod connection;
mod connectors;

pub use abilities::{Abilities, Changes};
pub use any::{AnyDecoder, AnyEncoder, AnySink, AnySource};
pub use backfill::{Backfill, Boundary};
pub use connection::{ChosenFormat, Connection, Format, LookupFactory, SinkFactory, SourceFactory};
pub use connectors::Connectors;
pub use flow_options::Size;

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::connection::Endpoint;
}

//! Serves an identity manager from Kafka, with the operations of the ConnId framework: test, search, sync, schema
//! and script. `docs/meta-connector.md` is the manual.
//!
//! ```no_run
//! use flow_meta_connector::{Configuration, MetaConnector, ObjectClass};
//!
//! let schema = serde_json::json!({ "type": "object", "required": ["id"] });
//! let configuration = Configuration::new("localhost:9092", "identities", "idm", schema, "id").auto_commit(true);
//! let connector = MetaConnector::new(configuration)?;
//! connector.execute_query(&ObjectClass::account(), None, |object| {
//!     println!("{} is valid: {}", object.uid(), object.is_valid());
//!     Ok(true)
//! })?;
//! # Ok::<(), flow_meta_connector::ConnectorError>(())
//! ```

mod change;
mod command_result;
mod configuration;
mod connector;
mod error;
mod extent;
mod filter;
mod index;
mod listing;
mod object;
mod outbox;
mod partitions;
mod query;
mod rejection;
mod scan;
mod schema;
mod script;
mod settings;
mod step;
mod sync;
mod token;
mod validation;

pub use command_result::CommandResult;
pub use configuration::Configuration;
pub use connector::MetaConnector;
pub use error::{ConnectorError, ConnectorErrorKind};
pub use filter::Filter;
pub use listing::Page;
pub use object::{ConnectorObject, ObjectClass, ObjectClassInfo};
pub use rejection::{ErrorCode, Rejection, Violation};
pub use schema::{AttributeInfo, AttributeType};
pub use script::{SCRIPT_LANGUAGE, SCRIPT_SCHEMA, ScriptContext};
pub use step::ValidateIdentities;
pub use sync::{SyncDelta, SyncDeltaType};
pub use token::SyncToken;
pub use validation::{Identity, Rules, Validator, VersionRule};

type Result<T, E = ConnectorError> = std::result::Result<T, E>;

//! The connectors that documents can name.

mod file;
#[cfg(feature = "kafka")]
mod kafka;

use flow_spec::Registry;

/// The built-in sources and sinks: `file`, `stdout` and, with the feature of that name, `kafka`. That feature also
/// brings the function `validate_identities`.
pub fn connectors() -> Registry {
    let registry = file::connectors();
    #[cfg(feature = "kafka")]
    let registry = registry.source("kafka", kafka::source).sink("kafka", kafka::sink);
    #[cfg(feature = "kafka")]
    let registry = registry.function("validate_identities", flow_meta_connector::ValidateIdentities::new);
    registry
}

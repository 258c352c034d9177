//! The connectors that documents can name.

use flow_spec::Registry;

/// The built-in sources and sinks: `file`, `stdout` and, with the feature of that name, `kafka`. That feature also
/// brings the function `validate_identities`.
pub fn connectors() -> Registry {
    let registry = Registry::new().connectors(flow_connector_file::connectors());
    #[cfg(feature = "kafka")]
    let registry = registry
        .connectors(flow_connector_kafka::connectors())
        .function("validate_identities", flow_meta_connector::ValidateIdentities::new);
    registry
}

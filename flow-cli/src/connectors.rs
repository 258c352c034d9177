//! The connectors that documents can name.

use flow_spec::Registry;

/// The built-in sources, sinks and formats: `file`, `stdout` and `backfill`, and those of the features `kafka`, `postgres`, `webhook`,
/// `avro`, `parquet` and `schema-registry`. The feature `kafka` also brings the function `validate_identities`.
pub fn connectors() -> Registry {
    let all = [
        flow_connector_file::connectors().with_backfill(),
        #[cfg(feature = "kafka")]
        flow_connector_kafka::connectors(),
        #[cfg(feature = "postgres")]
        flow_connector_postgres::connectors(),
        #[cfg(feature = "webhook")]
        flow_connector_webhook::connectors(),
        #[cfg(feature = "avro")]
        flow_format_avro::connectors(),
        #[cfg(feature = "parquet")]
        flow_format_parquet::connectors(),
        #[cfg(feature = "schema-registry")]
        flow_schema_registry::connectors(),
    ];
    let registry = all.into_iter().fold(Registry::new(), Registry::connectors);
    #[cfg(feature = "kafka")]
    let registry = registry.function("validate_identities", flow_meta_connector::ValidateIdentities::new);
    registry
}

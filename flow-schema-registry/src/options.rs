//! The formats of a registry, from options.

use std::path::PathBuf;

use flow_connector::{Abilities, AnyDecoder, AnyEncoder, Connection, Connectors, Format};
use flow_core::{Fallible, Row, Schema};
use flow_format::RowMapping;
use flow_format::engine::DebeziumOptions;
use flow_format_avro::AvroSchema;
use flow_format_avro::engine::{SchemaText, schema_of};
use flow_net::Tls;
use serde::Deserialize;

use crate::client::{SchemaKind, SchemaRegistry};
use crate::debezium::{ChangeDecoder, ChangeEncoder};
use crate::decoder::RegistryDecoder;
use crate::encoder::RegistryEncoder;

/// The formats `avro_confluent`, `protobuf_confluent`, `json_confluent` and `debezium_avro_confluent`.
pub fn connectors() -> Connectors {
    Connectors::new()
        .format("avro_confluent", Plain(SchemaKind::Avro))
        .format("protobuf_confluent", Plain(SchemaKind::Protobuf))
        .format("json_confluent", Plain(SchemaKind::Json))
        .format("debezium_avro_confluent", Debezium)
}

#[derive(Debug, thiserror::Error)]
#[error("`{option}` {rule}")]
struct Misplaced {
    option: &'static str,
    rule: &'static str,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    url: String,
    user: Option<String>,
    password: Option<String>,
    token: Option<String>,
    tls: Option<Tls>,
    schema: Option<SchemaText>,
    subject: Option<String>,
    register: Option<bool>,
    #[serde(default)]
    use_latest: bool,
    #[serde(default)]
    flink_times: bool,
    #[serde(default)]
    nested_as_text: bool,
    file: Option<PathBuf>,
    #[serde(default)]
    imports: Vec<PathBuf>,
    message: Option<String>,
    #[serde(default)]
    key: Vec<String>,
    deleted: Option<String>,
}

impl Options {
    fn read(connection: &Connection<'_>, kind: SchemaKind, is_debezium: bool) -> Fallible<Self> {
        let options: Self = connection.options()?;
        let is_protobuf = kind == SchemaKind::Protobuf;
        let rules = [
            (options.user.is_some() != options.password.is_some(), "user", "and `password` need each other"),
            (
                !is_protobuf && (options.file.is_some() || options.message.is_some()),
                "file",
                "and `message` are for protobuf",
            ),
            (!is_protobuf && !options.imports.is_empty(), "imports", "is for protobuf"),
            (is_protobuf && options.schema.is_some(), "schema", "is not for protobuf; give the `file`"),
            (
                !is_debezium && (options.deleted.is_some() || !options.key.is_empty()),
                "deleted",
                "and `key` are for Debezium",
            ),
        ];
        match rules.into_iter().find(|(is_broken, ..)| *is_broken) {
            Some((_, option, rule)) => Err(connection.refuse(option, Misplaced { option, rule })),
            None => Ok(options),
        }
    }

    fn registry(&self, connection: &Connection<'_>) -> Fallible<SchemaRegistry> {
        let mut registry = SchemaRegistry::new(&self.url).map_err(|error| connection.refuse("url", error))?;
        if let Some((user, password)) = self.user.as_ref().zip(self.password.as_ref()) {
            registry = registry.login(user, password);
        }
        registry = self.token.iter().fold(registry, |registry, token| registry.token(token));
        let with_tls = self
            .tls
            .iter()
            .try_fold(registry, |registry, tls| registry.tls(tls.clone().relative_to(connection.base())));
        with_tls.map_err(|error| connection.refuse("tls", error))
    }

    fn schema(&self, connection: &Connection<'_>) -> Fallible<Option<String>> {
        self.schema.as_ref().map(|schema| schema.read(connection)).transpose()
    }

    fn decoder(
        &self,
        connection: &Connection<'_>,
        kind: SchemaKind,
        columns: Schema,
    ) -> Fallible<RegistryDecoder<Row>> {
        let decoder = RegistryDecoder::new(&self.registry(connection)?, RowMapping::rows(columns))
            .limits(connection.limits());
        Ok(match self.schema(connection)?.filter(|_| kind == SchemaKind::Avro) {
            Some(text) => decoder.reader_schema(AvroSchema::parse(&text)?),
            None => decoder,
        })
    }

    fn encoder(
        &self,
        connection: &Connection<'_>,
        kind: SchemaKind,
        columns: Schema,
    ) -> Fallible<RegistryEncoder<Row>> {
        let registry = self.registry(connection)?;
        let mapping = RowMapping::rows(columns);
        let encoder = match (kind, self.schema(connection)?) {
            (SchemaKind::Avro, given) if !self.use_latest => {
                let schema = given
                    .map_or_else(|| schema_of(columns, self.flink_times), |text| AvroSchema::parse(&text))?;
                RegistryEncoder::avro_with(&registry, mapping, &schema)?
            }
            #[cfg(feature = "json-schema")]
            (SchemaKind::Json, given) if !self.use_latest => {
                RegistryEncoder::json(&registry, mapping, given.as_deref())?
            }
            #[cfg(feature = "protobuf")]
            (SchemaKind::Protobuf, _) if let Some(file) = self.file.as_ref().filter(|_| !self.use_latest) => {
                let roots: Vec<_> = self.imports.iter().map(|root| connection.base().join(root)).collect();
                RegistryEncoder::protobuf(
                    &registry,
                    mapping,
                    &connection.base().join(file),
                    &roots,
                    self.message.as_deref(),
                )?
            }
            _ => RegistryEncoder::latest(&registry, mapping, kind).message(self.message.as_deref()),
        };
        Ok(self.subject.iter().fold(encoder.register(self.register.unwrap_or(true)), |encoder, subject| {
            encoder.subject(subject)
        }))
    }
}

struct Plain(SchemaKind);

impl Format for Plain {
    fn abilities(&self) -> Abilities {
        let mut abilities = Abilities::default();
        abilities.skips_columns = true;
        abilities
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let options = Options::read(connection, self.0, false)?;
        let columns = connection.source_schema().nested_as_text(options.nested_as_text);
        Ok(AnyDecoder::new(options.decoder(connection, self.0, connection.schema())?.spelled(columns)))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        Ok(AnyEncoder::new(Options::read(connection, self.0, false)?.encoder(
            connection,
            self.0,
            connection.schema(),
        )?))
    }
}

struct Debezium;

impl Format for Debezium {
    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let options = Options::read(connection, SchemaKind::Avro, true)?;
        let own =
            DebeziumOptions { key: options.key.clone(), deleted: options.deleted.clone(), decimals: None };
        let decoder_of = |envelope| options.decoder(connection, SchemaKind::Avro, envelope);
        Ok(AnyDecoder::new(ChangeDecoder::new(connection.schema(), &own, decoder_of)?))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        let options = Options::read(connection, SchemaKind::Avro, true)?;
        let encoder_of = |envelope| options.encoder(connection, SchemaKind::Avro, envelope);
        Ok(AnyEncoder::new(ChangeEncoder::new(connection.schema(), encoder_of)?))
    }
}

//! The messages of a topic that were written through a schema registry.

use std::collections::BTreeMap;

use flow_core::{Fallible, Row, Schema};
use flow_format::{Decoder, NotReady, RowMapping};
use flow_schema_registry::engine::{SchemaKind, describe};
use flow_schema_registry::{RegistryDecoder, SchemaRegistry, Tls};

use super::script::Definition;
use super::{Init, Place};

/// No more decoders than this are kept.
const MOST_DECODERS: usize = 1000;

pub(super) struct Registry<'a> {
    place: &'a Place,
    client: SchemaRegistry,
    /// By the start of a message, which for protobuf also says which type it has.
    decoders: BTreeMap<Vec<u8>, RegistryDecoder<Row>>,
}

impl<'a> Registry<'a> {
    pub(super) fn new(place: &'a Place, url: &str) -> Fallible<Self> {
        let client = place
            .registry_ca
            .iter()
            .try_fold(SchemaRegistry::new(url)?, |client, file| client.tls(Tls::default().ca(file)))?;
        Ok(Self { place, client, decoders: BTreeMap::new() })
    }

    /// Reads a message by its own schema.
    pub(super) fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let known = (5..=message.len().min(16))
            .map(|len| &message[..len])
            .find(|start| self.decoders.contains_key(*start));
        let start = match known {
            Some(start) => start,
            None => {
                let (kind, columns) = describe(&self.client, "", Some(message))?;
                let indexes = message
                    .get(5)
                    .filter(|_| kind == SchemaKind::Protobuf)
                    .map_or(0, |count| 1 + usize::from(count / 2));
                let start = &message[..message.len().min(5 + indexes)];
                if self.decoders.len() >= MOST_DECODERS {
                    self.decoders.clear();
                }
                self.decoders
                    .insert(start.to_vec(), RegistryDecoder::new(&self.client, RowMapping::rows(columns)));
                start
            }
        };
        let decoder = self.decoders.get_mut(start).ok_or("the schema has no decoder")?;
        loop {
            match decoder.decode(message) {
                Err(error) if NotReady::is_cause_of(&error) => {
                    std::thread::sleep(std::time::Duration::from_millis(20))
                }
                outcome => return outcome,
            }
        }
    }

    /// The name that a script has for the format, and the columns of the subject's latest schema or else of `message`.
    pub(super) fn latest(&self, subject: &str, message: Option<&[u8]>) -> Fallible<(&'static str, Schema)> {
        let own = message.map(|_| describe(&self.client, subject, message)).transpose()?;
        let (kind, columns) = match own {
            // A subject does not say which of its types the topic has.
            Some(own @ (SchemaKind::Protobuf, _)) => own,
            _ => describe(&self.client, subject, None).or_else(|error| own.ok_or(error))?,
        };
        let format = match kind {
            SchemaKind::Avro => "avro-confluent",
            SchemaKind::Protobuf => "protobuf-confluent",
            SchemaKind::Json => "json-confluent",
        };
        Ok((format, columns))
    }

    pub(super) fn define(&self, definition: &mut Definition, format: &str, options: &Init) {
        definition.option(&format!("{format}.url"), &self.client.address());
        if self.place.registry.as_ref().is_some_and(|url| url.contains('@')) {
            definition.secret(&format!("{format}.basic-auth.user-info"), "REGISTRY_USER_AND_PASSWORD");
        }
        if let Some(file) = &self.place.registry_ca {
            definition.path_option(
                &format!("{format}.ssl.truststore.location"),
                file,
                options.output.as_deref(),
            );
        }
    }
}

//! Writes with one schema, which is settled before the first row.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector::AnyEncoder;
use flow_core::engine::Locking;
use flow_core::{Error, Fallible, Record, Result};
use flow_format::{Encoder, RowMapping};
use flow_format_avro::AvroSchema;
use flow_net::Backoff;

use crate::client::{Definition, Listed, Reference, SchemaKind, SchemaRegistry};
use crate::error::RegistryError;
use crate::frame;

/// A job that starts waits this long for a registry that is down.
const PATIENCE: Duration = Duration::from_secs(60);

/// An encoder, and what stands before each of its messages.
type Settled = (AnyEncoder, Vec<u8>);

/// Writes messages with the id of their schema before them.
///
/// A sink whose schema is not compatible with its subject's is refused before any row is read. The registry is not needed after that.
#[must_use]
pub struct RegistryEncoder<T> {
    registry: SchemaRegistry,
    mapping: RowMapping<T>,
    kind: SchemaKind,
    /// None stands for the subject's latest.
    own: Option<Definition>,
    /// For protobuf: the names that the schema and each of its references import, and the type to write.
    imports: Vec<Vec<String>>,
    message: Option<String>,
    subject: Option<String>,
    registers: bool,
    shared: Arc<Mutex<Option<Settled>>>,
    settled: Option<Settled>,
}

flow_core::debug_by_name!(<T> for RegistryEncoder<T>);

impl<T> Clone for RegistryEncoder<T> {
    fn clone(&self) -> Self {
        Self {
            registry: self.registry.clone(),
            own: self.own.clone(),
            imports: self.imports.clone(),
            message: self.message.clone(),
            subject: self.subject.clone(),
            shared: self.shared.clone(),
            settled: None,
            ..*self
        }
    }
}

impl<T> RegistryEncoder<T> {
    /// Writes Avro, with a schema that is made from the columns.
    pub fn avro(registry: &SchemaRegistry, mapping: RowMapping<T>) -> Result<Self> {
        Self::avro_with(registry, mapping, &AvroSchema::of(mapping.schema())?)
    }

    /// Writes Avro with `schema`.
    pub fn avro_with(registry: &SchemaRegistry, mapping: RowMapping<T>, schema: &AvroSchema) -> Result<Self> {
        Self::latest(registry, mapping, SchemaKind::Avro).with_own(schema.text().to_owned(), Vec::new())
    }

    /// Writes JSON that meets `schema`, or else a JSON Schema that is made from the columns.
    #[cfg(feature = "json-schema")]
    pub fn json(registry: &SchemaRegistry, mapping: RowMapping<T>, schema: Option<&str>) -> Result<Self> {
        let made = || crate::json_schema::schema_of(mapping.schema());
        let text = schema.map_or_else(made, |text| text.trim_start_matches('\u{feff}').to_owned());
        Self::latest(registry, mapping, SchemaKind::Json).with_own(text, Vec::new())
    }

    /// Writes the type `message` of a `.proto` file, or else its first. An import is looked for in `roots`, and then in the file's
    /// folder and above. It is registered under its own name.
    #[cfg(feature = "protobuf")]
    pub fn protobuf(
        registry: &SchemaRegistry,
        mapping: RowMapping<T>,
        file: &std::path::Path,
        roots: &[std::path::PathBuf],
        message: Option<&str>,
    ) -> Result<Self> {
        let mut encoder = Self::latest(registry, mapping, SchemaKind::Protobuf).message(message);
        let mut files = Vec::new();
        encoder.read_proto(String::new(), file, roots, &mut files, 0).map_err(Error::invalid)?;
        let text = files.pop().map(|(_, text)| text).unwrap_or_default();
        encoder.with_own(text, files)
    }

    /// Adds a file to `files`, after those that it imports.
    #[cfg(feature = "protobuf")]
    fn read_proto(
        &mut self,
        name: String,
        path: &std::path::Path,
        roots: &[std::path::PathBuf],
        files: &mut Vec<(String, String)>,
        depth: usize,
    ) -> Fallible {
        if depth > 64 {
            return Err(RegistryError::References { limit: 64 }.into());
        }
        let (text, imports) = flow_format::engine::ProtoFile::read(path, roots)?;
        for (name, path) in &imports {
            if files.iter().all(|(known, _)| known != name) {
                self.read_proto(name.clone(), path, roots, files, depth + 1)?;
            }
        }
        files.push((name, text));
        self.imports.push(imports.into_iter().map(|(name, _)| name).collect());
        Ok(())
    }

    pub(crate) fn latest(registry: &SchemaRegistry, mapping: RowMapping<T>, kind: SchemaKind) -> Self {
        Self {
            registry: registry.clone(),
            mapping,
            kind,
            own: None,
            imports: Vec::new(),
            message: None,
            subject: None,
            registers: true,
            shared: Arc::default(),
            settled: None,
        }
    }

    pub(crate) fn message(self, message: Option<&str>) -> Self {
        Self { message: message.map(str::to_owned), ..self }
    }

    fn with_own(self, text: String, references: Vec<(String, String)>) -> Result<Self> {
        let own = Definition { kind: self.kind, text, references };
        own.encoder(self.mapping.schema(), self.message.as_deref()).map_err(Error::invalid)?;
        Ok(Self { own: Some(own), ..self })
    }

    /// Whether to write with the schema that is the subject's latest when the job starts, in place of its own.
    pub fn use_latest(self, uses_latest: bool) -> Self {
        Self { own: self.own.filter(|_| !uses_latest), ..self }
    }

    /// Uses this subject, in place of `TOPIC-value` or `TOPIC-key`.
    pub fn subject(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    /// Whether to register its schema if the subject does not have it. It does unless told otherwise.
    pub fn register(self, registers: bool) -> Self {
        Self { registers, ..self }
    }

    /// The id and the schema to write with. There is none if that would have to be registered, and `is_opening` is false.
    async fn choose(
        &self,
        subject: &str,
        is_opening: bool,
    ) -> Result<Option<(u32, Definition)>, RegistryError> {
        let lacking = |lack| RegistryError::NotRegistered { subject: subject.to_owned(), lack };
        let Some(own) = &self.own else {
            return match self.registry.latest(subject).await {
                Err(error) if error.is_not_found() => Err(lacking("has no schema")),
                Ok((_, latest)) if latest.kind != self.kind => {
                    Err(RegistryError::OtherKind { found: latest.kind.name(), wanted: self.kind.name() })
                }
                latest => latest.map(Some),
            };
        };
        let mut known: Vec<Reference> = Vec::new();
        let mut id = 0;
        let files =
            own.references.iter().map(|(name, text)| (name.as_str(), text)).chain([(subject, &own.text)]);
        for (place, (subject, text)) in files.enumerate() {
            let is_imported = |reference: &&Reference| {
                self.imports.get(place).is_some_and(|names| names.contains(&reference.name))
            };
            let references = Some(known.iter().filter(is_imported).cloned().collect());
            let schema = Listed {
                schema: text.clone(),
                schema_type: Some(self.kind),
                references,
                ..Listed::default()
            };
            let found = match self.registry.find(subject, &schema).await {
                Err(error) if error.is_not_found() && !self.registers => {
                    return Err(lacking("does not have the sink's schema"));
                }
                Err(error) if error.is_not_found() && !is_opening => {
                    return self.registry.check_compatible(subject, &schema).await.map(|()| None);
                }
                Err(error) if error.is_not_found() && place == own.references.len() => {
                    Listed { id: self.registry.register(subject, &schema).await?, ..schema }
                }
                // Only a search tells the version, which a reference needs.
                Err(error) if error.is_not_found() => {
                    self.registry.register(subject, &schema).await?;
                    self.registry.find(subject, &schema).await?
                }
                found => found?,
            };
            id = found.id;
            known.push(Reference {
                name: subject.to_owned(),
                subject: subject.to_owned(),
                version: found.version,
            });
        }
        Ok(Some((id, own.clone())))
    }

    fn settle(&self, subject: &str, is_opening: bool) -> Fallible<Option<Settled>> {
        let subject = self.subject.as_deref().unwrap_or(subject);
        let mut backoff = Backoff::default();
        let chosen = loop {
            match flow_net::wait(self.choose(subject, is_opening)) {
                Err(error @ RegistryError::Outage { .. }) if backoff.waited() < PATIENCE => {
                    if backoff.is_worth_logging() {
                        tracing::warn!("waiting for up to a minute: {error}");
                    }
                    std::thread::sleep(backoff.next_pause());
                }
                outcome => break outcome.map_err(RegistryError::boxed)?,
            }
        };
        let Some((id, definition)) = chosen else { return Ok(None) };
        let (encoder, indexes) =
            definition.encoder(self.mapping.schema(), self.message.as_deref()).map_err(Error::invalid)?;
        Ok(Some((encoder, [frame::start(id), indexes].concat())))
    }
}

impl<T: Record> Encoder<T> for RegistryEncoder<T> {
    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        let (encoder, start) = match &mut self.settled {
            Some(settled) => settled,
            none => none.insert(self.shared.locked().clone().ok_or_else(|| RegistryError::NotOpen.boxed())?),
        };
        out.extend_from_slice(start);
        encoder.encode(&*self.mapping.to_row(record)?, out)
    }

    fn check_start(&self, subject: &str) -> Fallible {
        self.settle(subject, false).map(drop)
    }

    /// A slot that moves here finds it settled, and so does not need the registry.
    fn open(&self, subject: &str) -> Fallible {
        let mut shared = self.shared.locked();
        if shared.is_none() {
            *shared = self.settle(subject, true)?;
        }
        Ok(())
    }
}

//! The connector's operations.

use std::sync::Arc;

use flow_connector_kafka::engine::{Offsets, TopicReader};
use flow_core::{Clock, Fallible};

use crate::error::Fault;
use crate::reading::{Effects, Reading};
use crate::settings::Settings;
use crate::{
    CommandResult, Configuration, ConnectorObject, Filter, ObjectClass, ObjectClassInfo, Result,
    ScriptContext, SyncDelta, SyncToken,
};

/// A checked configuration with its schemas compiled. Each operation blocks, makes its own Kafka clients and closes
/// them, so one connector can serve many threads.
pub struct MetaConnector(Settings);

flow_core::debug_by_name!(for MetaConnector);

impl MetaConnector {
    /// Checks the configuration, without contacting Kafka.
    pub fn new(configuration: Configuration) -> Result<Self> {
        Settings::new(configuration).map(Self)
    }

    /// Checks dates by this clock.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self(Settings { clock: Arc::new(clock), ..self.0 })
    }

    /// The class of the objects that it serves.
    pub fn object_class(&self) -> &ObjectClass {
        &self.0.configuration.object_class
    }

    /// Checks that the topic and its partitions can be reached. It reads, commits, sends and creates nothing.
    pub fn test(&self) -> Result<()> {
        logged("test", self.ends()).map(drop)
    }

    /// Describes the objects, from `messageSchema`.
    pub fn schema(&self) -> ObjectClassInfo {
        ObjectClassInfo::of(self.object_class(), self.0.validator.schema())
    }

    /// Reads on from the group's offsets, and gives each object to `handler`, which answers whether it has handled
    /// it. `false` or an error ends the search, and that record comes again next time.
    ///
    /// A filter on the partition narrows what is read. With any other, nothing is committed or sent.
    pub fn execute_query(
        &self,
        class: &ObjectClass,
        filter: Option<&Filter>,
        mut handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
    ) -> Result<()> {
        let effects = if filter.is_none_or(Filter::is_on_partitions_alone) {
            Effects::CommitsAndSends
        } else {
            Effects::None
        };
        let mut query = || {
            self.check_class(class)?;
            let wanted = |object: &ConnectorObject| filter.is_none_or(|filter| filter.accepts(object));
            Reading::start(&self.0, filter, &Offsets::new(), effects)?
                .run(|object, _| if wanted(&object) { handler(object) } else { Ok(true) })
        };
        logged("execute_query", query()).map(drop)
    }

    /// The same read for a caller that keeps its own progress: it starts at `token`, or else at the group's offsets,
    /// and commits nothing. The token that it returns is also past the records that gave no object.
    pub fn sync(
        &self,
        token: Option<&SyncToken>,
        mut handler: impl FnMut(SyncDelta) -> Fallible<bool>,
    ) -> Result<SyncToken> {
        let topic = &self.0.configuration.consumer_name_of_topic;
        let mut sync = || {
            let start = token.map(|token| token.offsets_in(topic)).transpose()?.unwrap_or_default();
            let token_at = |offsets: &Offsets| SyncToken::new(topic, start.iter().chain(offsets));
            let reading = Reading::start(&self.0, None, &start, Effects::Sends)?;
            reading
                .run(|object, next| handler(SyncDelta { object, token: token_at(next) }))
                .map(|next| token_at(&next))
        };
        logged("sync", sync())
    }

    /// The token that is past all present records.
    pub fn latest_sync_token(&self) -> Result<SyncToken> {
        logged("latest_sync_token", self.ends())
            .map(|ends| SyncToken::new(&self.0.configuration.consumer_name_of_topic, ends.iter()))
    }

    /// Runs a script's commands in order, once all that can be checked has been.
    pub fn run_script_on_resource(&self, script: &ScriptContext) -> Result<Vec<CommandResult>> {
        logged("run_script_on_resource", script.run(&self.0))
    }

    fn ends(&self) -> Result<Offsets> {
        let reader = TopicReader::new(&self.0.cluster, &self.0.configuration.consumer_name_of_topic, None)?;
        Ok(reader.ends(&self.0.partitions.list(&reader)?)?)
    }

    fn check_class(&self, class: &ObjectClass) -> Result<()> {
        if class.name().eq_ignore_ascii_case(self.object_class().name()) {
            return Ok(());
        }
        Err(Fault::ObjectClass {
            served: self.object_class().name().to_owned(),
            wanted: class.name().to_owned(),
        }
        .into())
    }
}

fn logged<T>(operation: &str, outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|error| tracing::error!(kind = ?error.kind(), "{operation} failed: {}", error.to_string().escape_debug()))
}

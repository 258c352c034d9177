//! The connector's operations.

use std::sync::Arc;

use flow_core::{Clock, Fallible};

use crate::error::Fault;
use crate::index::Index;
use crate::listing::{Page, list, lookup};
use crate::settings::Settings;
use crate::{
    CommandResult, Configuration, ConnectorObject, Filter, ObjectClass, ObjectClassInfo, Result,
    ScriptContext, SyncDelta, SyncToken,
};

/// A checked configuration with its schemas compiled. Each operation blocks, makes its own Kafka clients and closes
/// them, so one connector can serve many threads.
///
/// Keep it for as long as you can: its first lookup or listing reads the whole topic into a temporary file, and later ones
/// read only what is new.
pub struct MetaConnector {
    settings: Settings,
    index: Index,
}

flow_core::debug_by_name!(for MetaConnector);

impl MetaConnector {
    /// Checks the configuration, without contacting Kafka.
    pub fn new(configuration: Configuration) -> Result<Self> {
        Settings::new(configuration).map(|settings| Self { settings, index: Index::default() })
    }

    /// Checks dates by this clock.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { settings: Settings { clock: Arc::new(clock), ..self.settings }, index: Index::default() }
    }

    /// The class of the objects that it serves.
    pub fn object_class(&self) -> &ObjectClass {
        &self.settings.configuration.object_class
    }

    /// Checks that the topic and its partitions can be reached. It reads, commits, sends and creates nothing.
    pub fn test(&self) -> Result<()> {
        let test = || {
            let reader = self.settings.inquirer()?;
            Ok(reader.ends(&self.settings.partitions.list(&reader)?).map(drop)?)
        };
        logged("test", test())
    }

    /// Describes the objects, from `messageSchema`.
    pub fn schema(&self) -> ObjectClassInfo {
        ObjectClassInfo {
            object_class: self.object_class().clone(),
            attributes: self.settings.layout.attributes(),
        }
    }

    /// Reads on from the group's offsets, and gives each object to `handler`, which answers whether it has handled
    /// it. `false` or an error ends the search, and that record comes again next time.
    ///
    /// A filter on the partition narrows what is read. With any other, nothing is committed or sent. One that names UIDs
    /// is answered by [`Self::lookup`].
    pub fn execute_query(
        &self,
        class: &ObjectClass,
        filter: Option<&Filter>,
        handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
    ) -> Result<()> {
        let outcome = self.check_class(class).and_then(|()| match filter.and_then(Filter::named_uids) {
            Some(_) => list(&self.settings, &self.index, filter, &Page::all(), handler).map(drop),
            None => crate::query::run(&self.settings, filter, handler),
        });
        logged("execute_query", outcome)
    }

    /// The latest valid version of an identity in the whole topic; none if it was deleted or never was.
    ///
    /// Where that cannot be known, as when the topic could not be read to its end, it fails.
    pub fn lookup(&self, uid: &str) -> Result<Option<ConnectorObject>> {
        logged("lookup", lookup(&self.settings, &self.index, uid))
    }

    /// Gives `handler` a page of the identities that exist now, each in its latest valid version, for reconciliation.
    ///
    /// Returns the next page, unless there is no more. If the handler answers `false`, that page starts with the same identity.
    pub fn list(
        &self,
        filter: Option<&Filter>,
        page: &Page,
        handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
    ) -> Result<Option<Page>> {
        logged("list", list(&self.settings, &self.index, filter, page, handler))
    }

    /// The changes after `token`, or else after the group's offsets, for a caller that keeps its own progress. It commits nothing.
    ///
    /// Invalid records give only their error messages. The token that it returns is past those too, and
    /// [says](SyncToken::has_more) whether there is more to read. It fails if records after `token` are gone.
    pub fn sync(
        &self,
        token: Option<&SyncToken>,
        handler: impl FnMut(SyncDelta) -> Fallible<bool>,
    ) -> Result<SyncToken> {
        logged("sync", crate::sync::run(&self.settings, &self.index, token, handler))
    }

    /// The token that is past all present records.
    pub fn latest_sync_token(&self) -> Result<SyncToken> {
        logged("latest_sync_token", crate::sync::latest_token(&self.settings))
    }

    /// Runs a script's commands in order, once all that can be checked has been.
    pub fn run_script_on_resource(&self, script: &ScriptContext) -> Result<Vec<CommandResult>> {
        logged("run_script_on_resource", script.run(&self.settings))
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

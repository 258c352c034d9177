//! The schemas that a source has met, by their ids. They are fetched in the background, so that no worker waits out an outage.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use flow_core::engine::Locking;
use flow_core::{Clock, Fallible, Span, SystemClock, Timestamp};
use flow_format::NotReady;
use flow_net::{Backoff, Task};

use crate::client::{Definition, SchemaRegistry};
use crate::error::RegistryError;

/// A registry that is up answers within this time, which saves fetching the message again.
const FIRST_WAIT: Duration = Duration::from_millis(50);
/// That the registry does not know an id is believed for this long.
const UNKNOWN_FOR: Span = Span::seconds(10);
/// With more than this, all are forgotten and fetched again as they are needed.
const MOST_BYTES: usize = 32 << 20;

enum Entry {
    Fetching(#[expect(dead_code, reason = "dropping it ends the requests")] Task<()>),
    Known(Arc<Definition>),
    Refused(RegistryError, Timestamp),
}

#[derive(Default)]
struct Shared {
    entries: Mutex<BTreeMap<u32, Entry>>,
    answered: Condvar,
}

pub(crate) struct Schemas {
    registry: SchemaRegistry,
    shared: Arc<Shared>,
    /// Once the registry has answered, its address and login are right, and any later failure is an outage.
    has_answered: Arc<AtomicBool>,
}

impl Schemas {
    pub(crate) fn new(registry: &SchemaRegistry) -> Self {
        Self { registry: registry.clone(), shared: Arc::default(), has_answered: Arc::default() }
    }

    /// The error is one for a [`Decoder`](flow_format::Decoder) to return.
    pub(crate) fn get(&self, id: u32) -> Fallible<Arc<Definition>> {
        let mut entries = self.shared.entries.locked();
        let now = SystemClock.monotonic();
        let is_current = |entry: &Entry| !matches!(entry, Entry::Refused(_, until) if *until <= now);
        if !entries.get(&id).is_some_and(is_current) {
            let is_full = entries.values().map(Entry::size).sum::<usize>() > MOST_BYTES;
            entries.retain(|_, entry| matches!(entry, Entry::Fetching(_)) || (!is_full && is_current(entry)));
            entries.insert(id, Entry::Fetching(self.fetch(id)));
            let is_fetching =
                |entries: &mut BTreeMap<_, _>| matches!(entries.get(&id), Some(Entry::Fetching(_)));
            let waited = self.shared.answered.wait_timeout_while(entries, FIRST_WAIT, is_fetching);
            entries = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        match entries.get(&id) {
            Some(Entry::Known(definition)) => Ok(definition.clone()),
            Some(Entry::Refused(error @ RegistryError::Misconfigured { .. }, _)) => {
                Err(error.clone().boxed())
            }
            Some(Entry::Refused(error, _)) => {
                Err(RegistryError::Unusable { id, reason: error.to_string() }.into())
            }
            _ => Err(NotReady::error(format!("schema {id} of the registry"))),
        }
    }

    fn fetch(&self, id: u32) -> Task<()> {
        let registry = self.registry.clone();
        let shared = Arc::downgrade(&self.shared);
        let has_answered = self.has_answered.clone();
        flow_net::spawn(async move {
            let mut backoff = Backoff::default();
            let entry = loop {
                let error = match registry.by_id(id).await {
                    Ok(definition) => {
                        has_answered.store(true, Relaxed);
                        break Entry::Known(Arc::new(definition));
                    }
                    Err(error) => error,
                };
                let may_pass = match error {
                    RegistryError::Outage { .. } => true,
                    RegistryError::Misconfigured { .. } => has_answered.load(Relaxed),
                    _ => false,
                };
                if !may_pass {
                    break Entry::Refused(error, SystemClock.monotonic() + UNKNOWN_FOR);
                }
                if backoff.is_worth_logging() {
                    tracing::warn!("waiting for schema {id}; nothing is lost: {error}");
                }
                tokio::time::sleep(backoff.next_pause()).await;
            };
            if !backoff.waited().is_zero() {
                tracing::info!("the schema registry answers again");
            }
            if let Some(shared) = shared.upgrade() {
                shared.entries.locked().insert(id, entry);
                shared.answered.notify_all();
            }
        })
    }
}

impl Entry {
    fn size(&self) -> usize {
        let texts = match self {
            Self::Known(known) => {
                known.text.len() + known.references.iter().map(|(_, text)| text.len()).sum::<usize>()
            }
            _ => 0,
        };
        4096 + texts
    }
}

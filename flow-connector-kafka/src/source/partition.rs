//! One partition, as the runtime reads it.

use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Fallible, Fetch, Partition, Progress, SourceContext};

use super::Read;
use super::feed::Feed;
use super::session::Session;

pub(super) struct KafkaPartition<T> {
    /// Shared with the thread that rations what is read ahead.
    feed: Arc<Mutex<Feed>>,
    read: Read<T>,
}

impl<T> KafkaPartition<T> {
    pub(super) fn open(session: Arc<Session>, read: Read<T>, context: &SourceContext<'_>) -> Fallible<Self> {
        let feed = Arc::new(Mutex::new(Feed::open(session.clone(), context)?));
        session.rations.watch(&feed)?;
        Ok(Self { feed, read })
    }
}

impl<T> Partition<T> for KafkaPartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        self.feed.locked().poll(&mut self.read, fetch)
    }

    fn position(&self) -> Vec<u8> {
        self.feed.locked().position.to_bytes()
    }
}

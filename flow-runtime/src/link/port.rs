//! One end of a stream, and whoever reads it.

use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Message, Record, Result};

use super::{Downstream, Link, Next, Signal};
use crate::run::Wiring;

/// Makes one reader's link for one worker.
pub(crate) type Reader<T> = Arc<dyn Fn(&mut Wiring<'_>) -> Result<Next<T>> + Send + Sync>;

pub(crate) struct Port<T>(Arc<Mutex<Vec<Reader<T>>>>);

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Record> Port<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn add_reader(&self, reader: Reader<T>) {
        self.0.locked().push(reader);
    }

    pub(crate) fn is_read(&self) -> bool {
        !self.0.locked().is_empty()
    }

    /// The link to all readers, if there are any.
    pub(crate) fn link_if_read(&self, wiring: &mut Wiring<'_>) -> Result<Option<Next<T>>> {
        let readers = self.0.locked().clone();
        let mut links = readers.iter().map(|reader| reader(wiring)).collect::<Result<Vec<_>>>()?;
        Ok(if links.len() <= 1 { links.pop() } else { Some(Box::new(FanOut(links))) })
    }

    pub(crate) fn link(&self, wiring: &mut Wiring<'_>) -> Result<Next<T>> {
        Ok(self.link_if_read(wiring)?.unwrap_or_else(|| Box::new(FanOut(Vec::new()))))
    }
}

struct FanOut<T>(Vec<Next<T>>);

impl<T> Link for FanOut<T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.0.iter_mut().try_for_each(|link| link.signal(signal))
    }

    fn has_room(&mut self) -> bool {
        self.0.iter_mut().fold(true, |room, link| link.has_room() & room)
    }

    fn credit(&self) -> usize {
        self.0.iter().map(|link| link.credit()).fold(usize::MAX, usize::min)
    }
}

impl<T: Record> Downstream<T> for FanOut<T> {
    fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()> {
        let Some((last, others)) = self.0.split_last_mut() else {
            messages.clear();
            return Ok(());
        };
        others.iter_mut().try_for_each(|link| link.push(&mut messages.clone()))?;
        last.push(messages)
    }
}

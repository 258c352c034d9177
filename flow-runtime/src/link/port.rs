//! One end of a stream, and whoever reads it.

use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Message, Record, Result};

use super::{Downstream, Link, Next, Signal};
use crate::live::TapPoint;
use crate::run::Wiring;

/// Makes one reader's link for one worker.
pub(crate) type Reader<T> = Arc<dyn Fn(&mut Wiring<'_>) -> Result<Next<T>> + Send + Sync>;

pub(crate) struct Port<T>(Arc<Mutex<Vec<Reader<T>>>>, Arc<Mutex<Vec<Arc<TapPoint>>>>);

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T: Record> Port<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default(), Arc::default())
    }

    pub(crate) fn add_reader(&self, reader: Reader<T>) {
        self.0.locked().push(reader);
    }

    /// A tap is no reader, so it changes nothing of what a step does.
    pub(crate) fn add_tap_point(&self, point: Arc<TapPoint>) {
        self.1.locked().push(point);
    }

    pub(crate) fn is_read(&self) -> bool {
        !self.0.locked().is_empty()
    }

    /// The link to all readers, if there are any.
    pub(crate) fn link_if_read(&self, wiring: &mut Wiring<'_>) -> Result<Option<Next<T>>> {
        let readers = self.0.locked().clone();
        let mut links = readers.iter().map(|reader| reader(wiring)).collect::<Result<Vec<_>>>()?;
        let all: Option<Next<T>> = if links.len() <= 1 { links.pop() } else { Some(Box::new(FanOut(links))) };
        Ok(all.map(|next| self.tapped(next)))
    }

    pub(crate) fn link(&self, wiring: &mut Wiring<'_>) -> Result<Next<T>> {
        Ok(self.link_if_read(wiring)?.unwrap_or_else(|| self.tapped(Box::new(FanOut(Vec::new())))))
    }

    fn tapped(&self, next: Next<T>) -> Next<T> {
        self.1.locked().iter().fold(next, |next, point| Box::new(Tapped { point: point.clone(), next }))
    }
}

struct Tapped<T> {
    point: Arc<TapPoint>,
    next: Next<T>,
}

impl<T> Link for Tapped<T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.next.signal(signal)
    }

    fn has_room(&mut self) -> bool {
        self.next.has_room()
    }

    fn credit(&self) -> usize {
        self.next.credit()
    }
}

impl<T: Record> Downstream<T> for Tapped<T> {
    fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()> {
        self.point.offer(messages.iter().map(|message| (message.time, &message.value as _)));
        self.next.push(messages)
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

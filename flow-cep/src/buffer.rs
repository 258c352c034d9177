//! The shared buffer. A partial match is a link to the one that it grew from, so all that took an event share
//! it, and it is freed with the last of them.

use std::sync::Arc;

use flow_core::Timestamp;

pub(crate) struct Event<T> {
    pub(crate) value: T,
    pub(crate) time: Timestamp,
    /// Its place among the events of its key.
    pub(crate) number: u64,
}

pub(crate) struct Link<T> {
    pub(crate) event: Arc<Event<T>>,
    pub(crate) step: usize,
    pub(crate) previous: Option<Arc<Self>>,
}

/// A loop, since the default would recurse once for each event of a long match.
impl<T> Drop for Link<T> {
    fn drop(&mut self) {
        let mut previous = self.previous.take();
        while let Some(mut only_ours) = previous.and_then(Arc::into_inner) {
            previous = only_ours.previous.take();
        }
    }
}

/// The events that a match has taken, each with its step. It is never empty.
pub(crate) struct Trail<T> {
    pub(crate) last: Arc<Link<T>>,
    pub(crate) first: Arc<Event<T>>,
    pub(crate) len: usize,
}

impl<T> Clone for Trail<T> {
    fn clone(&self) -> Self {
        Self { last: self.last.clone(), first: self.first.clone(), len: self.len }
    }
}

impl<T> Trail<T> {
    pub(crate) fn extend(before: Option<&Self>, step: usize, event: &Arc<Event<T>>) -> Self {
        Self {
            last: Arc::new(Link {
                event: event.clone(),
                step,
                previous: before.map(|trail| trail.last.clone()),
            }),
            first: before.map_or(event, |trail| &trail.first).clone(),
            len: before.map_or(0, |trail| trail.len) + 1,
        }
    }

    pub(crate) fn backwards(&self) -> impl Iterator<Item = &Link<T>> {
        std::iter::successors(Some(&*self.last), |link| link.previous.as_deref())
    }

    pub(crate) fn in_order(&self) -> impl Iterator<Item = &Link<T>> {
        self.backwards().collect::<Vec<_>>().into_iter().rev()
    }

    pub(crate) fn events_of(&self, step: usize) -> Vec<&T> {
        self.in_order().filter(|link| link.step == step).map(|link| &link.event.value).collect()
    }
}

/// What one step has taken.
pub(crate) struct Latest<T> {
    pub(crate) step: usize,
    pub(crate) count: u64,
    pub(crate) event: Arc<Event<T>>,
}

impl<T> Clone for Latest<T> {
    fn clone(&self) -> Self {
        Self { event: self.event.clone(), ..*self }
    }
}

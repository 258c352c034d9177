//! Sends the changes of a broadcast state to every worker, through the same queues as rows.

use std::sync::Arc;

use flow_core::engine::EntryChange;
use flow_core::{Key, Message, Proto, Record, Result};

use super::exchange::{Edge, Exchange};
use super::{Downstream, Link, Signal};
use crate::run::Wiring;

/// The key means nothing. With it, a change crosses between slots as a row does.
pub(crate) type KeyedChange = (Key, Proto<EntryChange>);

/// `T` is what the receiving step reads on its other inputs.
pub(crate) struct Broadcasting<T>(Exchange<(), T>);

impl<T: Record> Broadcasting<T> {
    pub(crate) fn new(edge: Edge, wiring: &mut Wiring<'_>) -> Self {
        Self(Exchange::new("broadcast".into(), Arc::new(()), |_| 0, edge, wiring))
    }
}

impl<T: Record> Link for Broadcasting<T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.0.signal(signal)
    }

    fn has_room(&mut self) -> bool {
        self.0.has_room()
    }
}

impl<T: Record> Downstream<KeyedChange> for Broadcasting<T> {
    fn push(&mut self, messages: &mut Vec<Message<KeyedChange>>) -> Result<()> {
        for Message { time, value: (_, Proto(change)), .. } in messages.drain(..) {
            self.0.send_to_all(&Arc::new(Message::new(time, change)));
        }
        Ok(())
    }
}

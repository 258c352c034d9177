//! A keyed edge, as it crosses between slots.

use std::sync::Arc;

use flow_core::engine::codec;
use flow_core::engine::codec::CodecError;
use flow_core::{Data, Key, Message, Record, Result, Timestamp};

use super::exchange::Edge;
use super::{Link, Next};
use crate::run::Wiring;

/// How the records of a keyed stream become bytes.
pub(crate) struct Wire<T> {
    /// What reading them depends on that the bytes do not check, such as the columns of rows that are read by index.
    pub(crate) layout: String,
    pub(crate) encode: fn(&T, &mut Vec<u8>) -> Result<(), CodecError>,
    decode: fn(&[u8]) -> Result<T, CodecError>,
    /// About how much memory a record owns.
    pub(crate) weigh: fn(&T) -> usize,
}

impl<T: Data> Wire<T> {
    pub(crate) fn new(layout: String) -> Arc<Self> {
        Arc::new(Self { layout, encode: codec::encode, decode: codec::decode, weigh: codec::heap_size })
    }
}

type MakeDelivery = Arc<dyn Fn(&mut Wiring<'_>) -> Box<dyn Delivery> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Shuffle {
    /// Differs whenever rows that are on their way would be misread.
    pub(crate) id: u64,
    pub(crate) step: String,
    pub(crate) edge: usize,
    /// Whether its senders are themselves fed by a shuffle, and so all hear the same watermarks in the end.
    pub(crate) senders_agree: bool,
    /// A hash of the names of the sources that feed it.
    pub(crate) sources: u64,
    pub(crate) delivery: MakeDelivery,
}

impl Shuffle {
    /// `meaning` tells it from the step's other inputs, and changes with the step's key. `onward` makes the link that takes
    /// its rows in the receiving slot.
    pub(crate) fn new<T: Record>(
        step: &str,
        meaning: &str,
        edge: Edge,
        wire: &Wire<T>,
        mut sources: Vec<&str>,
        onward: impl Fn(&mut Wiring<'_>) -> Next<(Key, T)> + Send + Sync + 'static,
    ) -> Self {
        let (decode, senders_agree) = (wire.decode, edge.senders_agree);
        let delivery = move |wiring: &mut Wiring<'_>| -> Box<dyn Delivery> {
            Box::new(Typed { decode, rows: Vec::new(), next: onward(wiring) })
        };
        let id = xxhash_rust::xxh3::xxh3_64(format!("{step}\n{meaning}\n{}", wire.layout).as_bytes());
        sources.sort_unstable();
        let sources = xxhash_rust::xxh3::xxh3_64(sources.join("\n").as_bytes());
        Self {
            id,
            sources,
            step: step.to_owned(),
            edge: edge.id,
            senders_agree,
            delivery: Arc::new(delivery),
        }
    }
}

/// Decodes rows for one input of a computation.
pub(crate) trait Delivery: Send {
    fn add(&mut self, time: Timestamp, key: &[u8], value: &[u8]) -> Result<()>;
    /// Passes on the rows that were added, so that a signal comes after them.
    fn link(&mut self) -> Result<&mut dyn Link>;
}

struct Typed<T> {
    decode: fn(&[u8]) -> Result<T, CodecError>,
    rows: Vec<Message<(Key, T)>>,
    next: Next<(Key, T)>,
}

impl<T: Record> Delivery for Typed<T> {
    fn add(&mut self, time: Timestamp, key: &[u8], value: &[u8]) -> Result<()> {
        self.rows.push(Message::new(time, (Key::from_bytes(key), (self.decode)(value)?)));
        Ok(())
    }

    fn link(&mut self) -> Result<&mut dyn Link> {
        if !self.rows.is_empty() {
            self.next.push(&mut self.rows)?;
        }
        Ok(&mut *self.next)
    }
}

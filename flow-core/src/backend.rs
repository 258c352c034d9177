//! What holds the keyed state and timers of one step on one worker.

use std::any::Any;

use crate::encoding::codec::{self, CodecError};
use crate::encoding::fidelity;
use crate::{Data, Key, Result, TimeDomain, Timestamp};

/// One timer of a key. Ordered as timers fire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerEntry {
    pub trigger: Timestamp,
    /// The id of a timer stream, or of a state that expires.
    pub stream: u32,
    /// The end of time stands for "the watermark when it fires".
    pub event_time: Timestamp,
}

/// States are numbered in the order of their declaration. All calls concern the selected key.
pub trait Backend {
    /// Makes `key` the current key, reading its state from storage if need be.
    fn select(&mut self, key: Key) -> Result<()>;
    /// The same for a message, which is not shown what is stored if it [only adds](crate::engine::Declarations::only_adds).
    fn select_for_message(&mut self, key: Key) -> Result<()> {
        self.select(key)
    }

    fn key(&self) -> &Key;

    /// The state's cell, unless the key has no state at all.
    fn peek(&self, state: usize) -> Option<&dyn Any>;
    /// The same, for a collection that may have to load pages in order to be read.
    fn read(&mut self, state: usize) -> Option<(&mut dyn Any, &mut dyn PageReader)>;
    /// The state's cell, which is then counted as changed.
    fn write(&mut self, state: usize) -> (&mut dyn Any, &mut dyn PageReader);
    fn clear(&mut self, state: usize);

    /// Adds a timer. Of two with one stream and trigger, the earlier event time stays.
    fn set_timer(&mut self, domain: TimeDomain, timer: TimerEntry);
    fn cancel_timer(&mut self, domain: TimeDomain, stream: u32, trigger: Timestamp);
    /// The trigger of the key's first timer on `stream`.
    fn first_timer(&self, domain: TimeDomain, stream: u32) -> Option<Timestamp>;

    /// Removes the earliest timer of any key whose trigger is at most `due`, and selects that key.
    fn pop_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Result<Option<TimerEntry>>;
    /// Removes the selected key's earliest timer, if its trigger is at most `due`.
    fn pop_own_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Option<TimerEntry>;

    /// Whether state has grown so much that the caller should pause, and let it keep to its budget.
    fn is_crowded(&self) -> bool {
        false
    }

    /// The earliest event time among timers that hold the watermark back.
    fn earliest_hold(&self) -> Timestamp;
}

/// Reads the pages of one collection of one key.
pub trait PageReader {
    fn read(&mut self, page: u64) -> Result<Vec<u8>>;
}

/// Takes the changed pages of one collection of one key.
pub trait PageWriter {
    fn put(&mut self, page: u64, bytes: &[u8]);
    fn delete(&mut self, page: u64);
}

pub trait StoredList: Any + Send {
    fn encode(&self) -> Result<Vec<u8>, CodecError>;
    fn append(&mut self, bytes: &[u8]) -> Result<(), CodecError>;
}

impl<T: Data> StoredList for std::collections::VecDeque<T> {
    fn encode(&self) -> Result<Vec<u8>, CodecError> {
        self.back().map_or(Ok(()), fidelity::check_value)?;
        if self.is_empty() { Ok(Vec::new()) } else { codec::to_bytes(self) }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), CodecError> {
        fidelity::check_no_field_is_lost::<Vec<T>>(bytes)?;
        codec::decode::<Vec<T>>(bytes).map(|items| self.extend(items))
    }
}

//! Sums a key's messages up before they cross between slots.

use crate::encoding::codec;
use crate::{Data, Fallible, Key, Result, Timestamp};

/// Adds messages to accumulators where they are made, so that fewer cross between slots. See
/// [`Computation::into_combiner`](crate::Computation::into_combiner).
pub struct Combiner<T>(pub(crate) Box<dyn Combine<T>>);

crate::debug_by_name!(<T> for Combiner<T>);

/// Some messages of one key, as an accumulator.
#[derive(Debug, Clone)]
pub struct Combined {
    #[doc(hidden)]
    pub key: Key,
    /// That of the earliest.
    #[doc(hidden)]
    pub time: Timestamp,
    #[doc(hidden)]
    pub messages: u64,
    #[doc(hidden)]
    pub encoded: Vec<u8>,
}

impl Combined {
    /// The accumulator, which must be of the combiner's type.
    pub fn accumulator<S: Data>(&self) -> Fallible<S> {
        Ok(codec::decode(&self.encoded)?)
    }
}

#[doc(hidden)]
impl<T> Combiner<T> {
    /// Says whether it has taken the message.
    #[inline]
    pub fn add(&mut self, key: &Key, message: &T, time: Timestamp) -> bool {
        self.0.add(key, message, time)
    }

    /// An estimate of the memory that it holds. It is zero only if it holds nothing.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// Hands over all that it holds, oldest first.
    pub fn drain(&mut self, take: &mut dyn FnMut(&Combined) -> Result<()>) -> Result<()> {
        self.0.drain(take)
    }
}

pub(crate) trait Combine<T>: Send {
    fn add(&mut self, key: &Key, message: &T, time: Timestamp) -> bool;
    fn bytes(&self) -> usize;
    fn drain(&mut self, take: &mut dyn FnMut(&Combined) -> Result<()>) -> Result<()>;
}

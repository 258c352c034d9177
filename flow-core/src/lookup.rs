//! A table outside the job, from which records are fetched by key.

use std::pin::Pin;

use crate::{Fallible, Record, Value};

/// The answer to [`Lookup::fetch`], once it has come.
pub type Fetching<T> = Pin<Box<dyn Future<Output = Fallible<Vec<Found<T>>>> + Send>>;

/// A table that a lookup join asks for the records of some keys.
pub trait Lookup: Send + Sync + 'static {
    /// What it holds.
    type Record: Record + Sync;

    /// Starts to fetch all records of `keys`, which differ and have no nulls. It must not block, and nor may its future, which is
    /// polled on a worker's thread. An error fails the job, so wait out what may pass.
    ///
    /// A join starts by asking for no keys, so that a table that cannot be used is found out at once.
    fn fetch(&self, keys: Vec<Vec<Value>>) -> Fetching<Self::Record>;
}

/// One record that a [`Lookup`] has found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Found<T> {
    /// The place of its key among those that were asked for.
    pub key: usize,
    /// The record.
    pub record: T,
    /// About the bytes of memory that it takes, for the bound on a cache.
    pub size: usize,
}

impl<T> Found<T> {
    /// A `record` of about `size` bytes, for the key at the place `key`.
    pub fn new(key: usize, record: T, size: usize) -> Self {
        Self { key, record, size }
    }
}

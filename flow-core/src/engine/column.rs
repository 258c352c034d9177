//! One state's typed values for all cached keys, behind an interface that does not know the type.

use std::any::Any;

use super::codec::{self, CodecError};
use super::{PageReader, PageWriter, Slab, short_type_name};
use crate::{Data, Result};

/// One state of one key. The default is empty.
pub(crate) trait Cell: Default + Send + 'static {
    fn rust_type() -> String;
    fn is_empty(&self) -> bool;
    fn clear(&mut self);
    fn heap_size(&self) -> usize;
    /// Asks for the memory that it owns, if it knows where that is.
    fn prefetch_contents(&self) {}
    /// Appends nothing if empty.
    fn encode(&mut self, out: &mut Vec<u8>, pages: &mut dyn PageWriter) -> Result<(), CodecError>;
    fn decode(bytes: &[u8]) -> Result<Self, CodecError>;
    /// Everything in one piece, which `decode` also reads.
    fn export(&mut self, pages: &mut dyn PageReader) -> Result<Vec<u8>>;
}

impl<T: Data> Cell for Option<T> {
    fn rust_type() -> String {
        short_type_name::<T>()
    }

    fn is_empty(&self) -> bool {
        self.is_none()
    }

    fn clear(&mut self) {
        *self = None;
    }

    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, codec::heap_size)
    }

    fn encode(&mut self, out: &mut Vec<u8>, _: &mut dyn PageWriter) -> Result<(), CodecError> {
        self.as_ref().map_or(Ok(()), |value| codec::encode(value, out))
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        codec::decode(bytes).map(Some)
    }

    fn export(&mut self, _: &mut dyn PageReader) -> Result<Vec<u8>> {
        Ok(self.as_ref().map_or(Ok(Vec::new()), codec::to_bytes)?)
    }
}

/// Cells are found by the slot that the cache gave their key.
pub trait Column: Send {
    fn cell_size(&self) -> usize;
    fn get(&self, slot: u32) -> Option<&dyn Any>;
    fn get_mut(&mut self, slot: u32) -> &mut dyn Any;
    fn prefetch(&self, slots: &[u32]);
    fn is_empty(&self, slot: u32) -> bool;
    fn clear(&mut self, slot: u32);
    /// Readies an empty cell for another key.
    fn release(&mut self, slot: u32);
    fn release_all(&mut self);
    fn heap_size(&self, slot: u32) -> usize;
    /// Appends nothing for an empty cell.
    fn encode(&mut self, slot: u32, out: &mut Vec<u8>, pages: &mut dyn PageWriter) -> Result<(), CodecError>;
    fn decode(&mut self, slot: u32, bytes: &[u8]) -> Result<(), CodecError>;
    /// Whether a stored cell or page can be read as this column's type.
    fn check(&self, bytes: &[u8]) -> Result<(), CodecError>;
    /// The whole cell in one piece, which `decode` also reads; nothing if it is empty.
    fn export(&mut self, slot: u32, pages: &mut dyn PageReader) -> Result<Vec<u8>>;
}

pub(crate) fn new_column<S: Cell>() -> Box<dyn Column> {
    Box::new(Cells::<S>(Slab::default()))
}

struct Cells<S>(Slab<S>);

impl<S: Cell> Cells<S> {
    #[inline]
    fn cell(&mut self, slot: u32) -> &mut S {
        self.0.get_or_default(slot)
    }
}

impl<S: Cell> Column for Cells<S> {
    fn cell_size(&self) -> usize {
        size_of::<S>()
    }

    fn get(&self, slot: u32) -> Option<&dyn Any> {
        self.0.get(slot).map(|cell| cell as &dyn Any)
    }

    fn get_mut(&mut self, slot: u32) -> &mut dyn Any {
        self.cell(slot)
    }

    fn prefetch(&self, slots: &[u32]) {
        let cells = || slots.iter().filter_map(|&slot| self.0.get(slot));
        cells().for_each(super::prefetch);
        cells().for_each(S::prefetch_contents);
    }

    fn is_empty(&self, slot: u32) -> bool {
        self.0.get(slot).is_none_or(S::is_empty)
    }

    fn clear(&mut self, slot: u32) {
        self.0.get_mut(slot).into_iter().for_each(S::clear);
    }

    fn release(&mut self, slot: u32) {
        self.0.get_mut(slot).into_iter().for_each(|cell| *cell = S::default());
    }

    fn release_all(&mut self) {
        self.0 = Slab::default();
    }

    fn heap_size(&self, slot: u32) -> usize {
        self.0.get(slot).map_or(0, S::heap_size)
    }

    fn encode(&mut self, slot: u32, out: &mut Vec<u8>, pages: &mut dyn PageWriter) -> Result<(), CodecError> {
        self.0.get_mut(slot).map_or(Ok(()), |cell| cell.encode(out, pages))
    }

    fn decode(&mut self, slot: u32, bytes: &[u8]) -> Result<(), CodecError> {
        S::decode(bytes).map(|cell| *self.cell(slot) = cell)
    }

    fn check(&self, bytes: &[u8]) -> Result<(), CodecError> {
        S::decode(bytes).map(drop)
    }

    fn export(&mut self, slot: u32, pages: &mut dyn PageReader) -> Result<Vec<u8>> {
        self.cell(slot).export(pages)
    }
}

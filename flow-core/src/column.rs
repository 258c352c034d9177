//! One state's typed values for all cached keys, behind an interface that does not know the type.

use std::any::Any;
use std::sync::Arc;

use crate::backend::{PageReader, PageWriter};
use crate::encoding::codec::{self, CodecError};
use crate::encoding::fidelity;
use crate::names::short_type_name;
use crate::slab::Slab;
use crate::{Data, Fallible, Result};

/// Of the cells that a column encodes, the first so many are checked to come back unchanged, and then one in so many.
const CHECK_FIRST: u64 = 64;
const CHECK_EVERY: u64 = 4096;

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
    /// The same in one piece, for a cell of which no page is stored.
    fn encode_part(&self, out: &mut Vec<u8>) -> Result<(), CodecError>;
    fn decode(bytes: &[u8]) -> Result<Self, CodecError>;
    /// Whether made-up values of its type come back from storage unchanged.
    fn check_samples() -> Result<(), CodecError>;

    /// The same for what it holds, or for the latest of that.
    fn check_contents(&self) -> Result<(), CodecError>;

    /// Whether a stored cell or page has a field that its type would pass over.
    fn check_no_field_is_lost(bytes: &[u8]) -> Result<(), CodecError>;

    /// Everything in one piece, which `decode` also reads.
    fn export(&mut self, pages: &mut dyn PageReader) -> Result<Vec<u8>>;

    /// The same, or as much of its start as about `max_bytes` allow. No page is cached for it.
    fn excerpt(&self, max_bytes: usize, pages: &mut dyn PageReader) -> Result<Excerpt>;
}

/// Some or all of one key's state, in the form of an export.
#[derive(Default)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub is_cut_short: bool,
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
        self.encode_part(out)
    }

    fn encode_part(&self, out: &mut Vec<u8>) -> Result<(), CodecError> {
        self.as_ref().map_or(Ok(()), |value| codec::encode(value, out))
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        codec::decode(bytes).map(Some)
    }

    fn check_samples() -> Result<(), CodecError> {
        fidelity::check_samples::<T>()
    }

    fn check_contents(&self) -> Result<(), CodecError> {
        self.as_ref().map_or(Ok(()), fidelity::check_value)
    }

    fn check_no_field_is_lost(bytes: &[u8]) -> Result<(), CodecError> {
        fidelity::check_no_field_is_lost::<T>(bytes)
    }

    fn export(&mut self, _: &mut dyn PageReader) -> Result<Vec<u8>> {
        Ok(self.as_ref().map_or(Ok(Vec::new()), codec::to_bytes)?)
    }

    fn excerpt(&self, max_bytes: usize, _: &mut dyn PageReader) -> Result<Excerpt> {
        let bytes =
            self.as_ref().map_or(Ok(Some(Vec::new())), |value| codec::to_bytes_within(value, max_bytes))?;
        Ok(Excerpt { is_cut_short: bytes.is_none(), bytes: bytes.unwrap_or_default() })
    }
}

/// Cells are found by the slot that the cache gave their key.
pub trait Column: Send {
    /// The memory of its cells, without what they own. A column grows only as far as the last slot that has used it.
    fn bytes(&self) -> usize;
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
    /// The same for a cell that holds only what was added to a stored one.
    fn encode_part(&self, slot: u32, out: &mut Vec<u8>) -> Result<(), CodecError>;
    fn decode(&mut self, slot: u32, bytes: &[u8]) -> Result<(), CodecError>;
    /// Joins a later part to a cell.
    fn absorb(&mut self, slot: u32, part: &[u8], pages: &mut dyn PageReader) -> Fallible;
    /// Whether a stored cell or page can be read as this column's type and, if `whole`, with no field left over.
    fn check(&self, bytes: &[u8], whole: bool) -> Result<(), CodecError>;

    /// Whether a cell would come back from storage unchanged.
    fn check_contents(&self, slot: u32) -> Result<(), CodecError>;
    /// The whole cell in one piece, which `decode` also reads; nothing if it is empty.
    fn export(&mut self, slot: u32, pages: &mut dyn PageReader) -> Result<Vec<u8>>;

    fn excerpt(&self, slot: u32, max_bytes: usize, pages: &mut dyn PageReader) -> Result<Excerpt>;
}

/// Joins a later part to a cell.
pub(crate) type Absorb<S> = Arc<dyn Fn(&mut S, S, &mut dyn PageReader) -> Fallible + Send + Sync>;

pub(crate) fn new_column<S: Cell>(absorb: Option<Absorb<S>>) -> Box<dyn Column> {
    Box::new(Cells::<S> { cells: Slab::default(), encoded: 0, absorb })
}

struct Cells<S> {
    cells: Slab<S>,
    encoded: u64,
    absorb: Option<Absorb<S>>,
}

impl<S: Cell> Cells<S> {
    #[inline]
    fn cell(&mut self, slot: u32) -> &mut S {
        self.cells.get_or_default(slot)
    }
}

impl<S: Cell> Column for Cells<S> {
    fn bytes(&self) -> usize {
        self.cells.len() * size_of::<S>()
    }

    fn get(&self, slot: u32) -> Option<&dyn Any> {
        self.cells.get(slot).map(|cell| cell as &dyn Any)
    }

    fn get_mut(&mut self, slot: u32) -> &mut dyn Any {
        self.cell(slot)
    }

    fn prefetch(&self, slots: &[u32]) {
        let cells = || slots.iter().filter_map(|&slot| self.cells.get(slot));
        cells().for_each(crate::prefetch::prefetch);
        cells().for_each(S::prefetch_contents);
    }

    fn is_empty(&self, slot: u32) -> bool {
        self.cells.get(slot).is_none_or(S::is_empty)
    }

    fn clear(&mut self, slot: u32) {
        self.cells.get_mut(slot).into_iter().for_each(S::clear);
    }

    fn release(&mut self, slot: u32) {
        self.cells.get_mut(slot).into_iter().for_each(|cell| *cell = S::default());
    }

    fn release_all(&mut self) {
        self.cells = Slab::default();
    }

    fn heap_size(&self, slot: u32) -> usize {
        self.cells.get(slot).map_or(0, S::heap_size)
    }

    fn encode(&mut self, slot: u32, out: &mut Vec<u8>, pages: &mut dyn PageWriter) -> Result<(), CodecError> {
        let Some(cell) = self.cells.get_mut(slot) else { return Ok(()) };
        self.encoded += 1;
        if self.encoded <= CHECK_FIRST || self.encoded.is_multiple_of(CHECK_EVERY) {
            cell.check_contents()?;
        }
        cell.encode(out, pages)
    }

    fn decode(&mut self, slot: u32, bytes: &[u8]) -> Result<(), CodecError> {
        S::decode(bytes).map(|cell| *self.cell(slot) = cell)
    }

    fn encode_part(&self, slot: u32, out: &mut Vec<u8>) -> Result<(), CodecError> {
        self.cells.get(slot).map_or(Ok(()), |cell| cell.encode_part(out))
    }

    fn absorb(&mut self, slot: u32, part: &[u8], pages: &mut dyn PageReader) -> Fallible {
        let absorb = self.absorb.as_ref().ok_or(CodecError::InParts)?;
        absorb(self.cells.get_or_default(slot), S::decode(part)?, pages)
    }

    fn check(&self, bytes: &[u8], whole: bool) -> Result<(), CodecError> {
        if whole { S::check_no_field_is_lost(bytes) } else { S::decode(bytes).map(drop) }
    }

    fn check_contents(&self, slot: u32) -> Result<(), CodecError> {
        self.cells.get(slot).map_or(Ok(()), S::check_contents)
    }

    fn export(&mut self, slot: u32, pages: &mut dyn PageReader) -> Result<Vec<u8>> {
        self.cell(slot).export(pages)
    }

    fn excerpt(&self, slot: u32, max_bytes: usize, pages: &mut dyn PageReader) -> Result<Excerpt> {
        self.cells.get(slot).map_or(Ok(Excerpt::default()), |cell| cell.excerpt(max_bytes, pages))
    }
}

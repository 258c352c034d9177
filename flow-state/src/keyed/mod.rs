//! The state and timers of one step on one worker.

mod backend;
mod cache;
mod evicted;
mod load;
mod persist;
mod restore;
mod slot;
mod weighing;

use std::ops::Range;

use flow_core::engine::{Declarations, Excerpt, PageReader, TimerEntry};
use flow_core::{Key, Result, TimeDomain, Timestamp};
use slot::Stored;

use crate::budget::CacheShare;
use crate::error::StateError;
use crate::layout;
use crate::reader::{MISSING_PAGE, read_page};
use crate::resources::Resources;
use crate::store::Store;
use crate::timers::{ColdWakeUps, DOMAINS, Holds};
use cache::Cache;
use evicted::Evicted;
pub use restore::{Amendments, StoredPiece};

/// A key that may have gained more bytes than this at once is not left to sampling.
const HEAVY: usize = 512;

/// Typed state in a cache that is written to a store at checkpoints, and emptied into it when over budget.
///
/// Emptying it whole, rather than key by key, costs the busy keys one read each but writes large sorted runs,
/// needs no bookkeeping per access, and really returns the memory.
pub struct KeyedState {
    cache: Cache,
    /// The slot of the selected key. A key gets one only when something is written.
    selected: Option<u32>,
    lookup: Lookup,
    evicted: Evicted,
    cold: [ColdWakeUps; 2],
    holds: Holds,
    /// How many keys have a record in the store. Until a record has been read, it counts once for each of its parts.
    stored_keys: u64,
    /// Whether messages only add to state, so that a key which is not in the cache need not be read for them.
    only_adds: bool,
    /// Whether the cache has had to be emptied. Until then keys are read, as after a restore, and stay in one piece.
    has_overflowed: bool,
    flushes: u64,
    /// Whether the store may have pages, which the cache need not hold even for its own keys.
    has_stored_pages: bool,
    /// Each state's id and name.
    states: Vec<(u32, String)>,
    /// For each state, whether its shape leaves out some of its fields.
    hides_fields: Vec<bool>,
    /// For each state, whether it can join parts.
    merges: Vec<bool>,
    /// Found by `deselect`, which cannot fail, and reported by `tidy`.
    unfit_value: Option<StateError>,
    owned_groups: Range<u16>,
    lineage: (String, u64),
    share: CacheShare,
    /// Once the keys weigh this much, it is time for the next `tidy`.
    crowded_at: usize,
    row_bytes: usize,
    /// While it is set, no slot may be freed but by the flush.
    is_flushing: bool,
    resources: Resources,
}

/// Reads from the store for the selected key.
struct Lookup {
    /// None until something has to be stored.
    store: Option<Box<dyn Store>>,
    key: Key,
    /// What a slot that is made for it starts with.
    stored: Stored,
    groups: u16,
    /// The state whose pages are being read.
    state: u32,
    stored_key: Vec<u8>,
    /// Kept so that a read allocates nothing.
    record: Vec<u8>,
    /// Of the selected key's record and pages.
    bytes_read: usize,
}

impl Lookup {
    fn get(&mut self, value: &mut Vec<u8>) -> Result<bool> {
        let is_found = self.store.as_mut().map_or(Ok(false), |store| store.get(&self.stored_key, value))?;
        self.bytes_read += value.len();
        Ok(is_found)
    }
}

impl PageReader for Lookup {
    fn read(&mut self, page: u64) -> Result<Vec<u8>> {
        let store = self.store.as_deref_mut().ok_or(MISSING_PAGE)?;
        read_page(store, &self.key, self.groups, self.state, page)
            .inspect(|bytes| self.bytes_read += bytes.len())
    }
}

impl KeyedState {
    /// Empty state for `owned_groups` of `groups` key groups. No other state of this step may ever have had
    /// the name `lineage`, under which its files are stored.
    pub fn new(
        resources: &Resources,
        declared: &Declarations,
        groups: u16,
        owned_groups: Range<u16>,
        lineage: &str,
    ) -> Self {
        Self {
            cache: Cache::new(declared.states.iter().map(|state| (state.new_column)()).collect()),
            selected: None,
            lookup: Lookup {
                store: None,
                key: Key::default(),
                groups,
                state: 0,
                stored: Stored::No,
                stored_key: Vec::new(),
                record: Vec::new(),
                bytes_read: 0,
            },
            evicted: Evicted::default(),
            cold: Default::default(),
            holds: Holds::default(),
            stored_keys: 0,
            only_adds: declared.only_adds(),
            has_overflowed: false,
            flushes: 0,
            merges: declared.states.iter().map(|state| state.merges_exactly.is_some()).collect(),
            has_stored_pages: false,
            states: declared.states.iter().map(|state| (state.id, state.name.clone())).collect(),
            hides_fields: declared.states.iter().map(|state| state.shape.hides_fields()).collect(),
            unfit_value: None,
            owned_groups,
            lineage: (lineage.to_owned(), 0),
            share: resources.budget.join(),
            crowded_at: usize::MAX,
            row_bytes: 0,
            is_flushing: false,
            resources: resources.clone(),
        }
    }

    /// Keeps to the memory budget. Call it between batches.
    pub fn tidy(&mut self) -> Result<()> {
        self.deselect();
        if let Some(error) = self.unfit_value.take() {
            return Err(error.into());
        }
        self.cache.prune_wake_ups();
        if self.share.report(self.cached_bytes()) && self.resources.evicts && !self.cache.slots.is_empty() {
            self.evict()?;
        }
        self.crowded_at = self.cache.total_weight() + (self.share.even_share() / 8).max(64 << 10);
        self.lookup.store.as_mut().map_or(Ok(()), |store| store.tidy(false))
    }

    /// Gets the state of `keys` ready, which are about to be selected.
    pub fn prefetch<'a>(&mut self, keys: impl ExactSizeIterator<Item = &'a Key> + Clone) -> Result<()> {
        let (at_most, reads) = (self.rows_between_tidying(), !self.writes_parts());
        if let Some(store) = self.lookup.store.as_mut().filter(|_| self.evicted.count() > 0 && reads) {
            let stored_key = |key| {
                let mut bytes = Vec::new();
                layout::put_record_key(&mut bytes, key, self.lookup.groups);
                bytes
            };
            // The filter is tried for all keys first, so that its cache misses overlap.
            let doubtful: Vec<_> = keys.clone().filter(|key| self.evicted.may_contain(key)).collect();
            let absent = doubtful.into_iter().filter(|key| self.cache.probable_slot(key).is_none());
            // As many as may be handled before the next `tidy` also fit in memory.
            let mut wanted: Vec<_> = absent.take(at_most).map(stored_key).collect();
            wanted.sort_unstable();
            wanted.dedup();
            store.expect(&wanted)?;
        }
        self.cache.prefetch_keys(keys);
        Ok(())
    }

    /// How many rows may be handled before the next `tidy`, going by what a new key weighs.
    pub fn rows_between_tidying(&self) -> usize {
        (self.share.even_share() / 16 / self.cache.usual_weight().max(1)).max(4)
    }

    /// Says that each of the next rows has so many bytes, which its key may keep. Zero is for rows too light to matter.
    pub fn expect_rows_of(&mut self, bytes: usize) {
        self.deselect();
        self.row_bytes = bytes;
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.bytes() + self.evicted.bytes()
    }

    /// At least the number of keys that have state or timers. It is exact after a snapshot, unless keys are stored in parts.
    pub fn key_count(&self) -> u64 {
        self.cache.len() as u64 + self.evicted.count()
    }

    /// No timer of `domain` is due before this.
    #[inline]
    pub fn next_wake_up(&self, domain: TimeDomain) -> Option<Timestamp> {
        match (self.cache.wake_ups[domain as usize].earliest(), self.cold[domain as usize].earliest()) {
            (Some(hot), Some(cold)) => Some(hot.min(cold)),
            (hot, cold) => hot.or(cold),
        }
    }

    /// Every key that has state or timers. For tests: it reads the whole store.
    pub fn keys(&mut self) -> Result<Vec<Key>> {
        self.flush()?;
        let mut keys = Vec::new();
        if let Some(store) = &mut self.lookup.store {
            store.scan(self.owned_groups.clone(), &mut |key, value| {
                if value.first() != Some(&layout::PAGE) {
                    keys.push(layout::parse_record_key(key)?);
                }
                Ok(())
            })?;
        }
        Ok(keys)
    }

    /// One state of the selected key in one piece; nothing if it is empty.
    pub fn export(&mut self, state: usize) -> Result<Vec<u8>> {
        let Some(slot) = self.selected else { return Ok(Vec::new()) };
        self.lookup.state = self.states[state].0;
        self.cache.columns[state].export(slot, &mut self.lookup)
    }

    /// Like `export`, within about `max_bytes`.
    pub fn excerpt(&mut self, state: usize, max_bytes: usize) -> Result<Excerpt> {
        let Some(slot) = self.slot_with(state) else { return Ok(Excerpt::default()) };
        self.lookup.state = self.states[state].0;
        self.cache.columns[state].excerpt(slot, max_bytes, &mut self.lookup)
    }

    /// The inverse of `export`, for a key that has none of that state yet.
    pub fn import(&mut self, state: usize, bytes: &[u8]) -> Result<()> {
        let slot = self.slot_to_change();
        self.cache.slots[slot].written.add(state);
        Ok(self.cache.columns[state]
            .decode(slot, bytes)
            .map_err(|source| self.codec_error(state, slot, source))?)
    }

    /// The timers of the selected key.
    pub fn timers(&self) -> impl Iterator<Item = (TimeDomain, TimerEntry)> {
        let of = |domain| self.selected.and_then(|slot| self.cache.timers(slot, domain));
        DOMAINS.into_iter().flat_map(move |domain| {
            of(domain).into_iter().flat_map(move |set| set.iter().map(move |timer| (domain, timer)))
        })
    }

    /// Lets go of the selected key, freeing its slot if nothing is left of it.
    #[inline]
    fn deselect(&mut self) {
        let Some(slot) = self.selected.take() else { return };
        if self.resources.checks_every_value {
            self.check_contents(slot);
        }
        // The slot of a stored key stays until a flush has deleted its record.
        if self.cache.slots[slot].stored != Stored::Yes && !self.is_flushing && self.cache.is_blank(slot) {
            self.cache.remove(slot);
        } else if self.lookup.bytes_read + self.row_bytes > HEAVY {
            // A few such keys can fill the cache before a sample would find one.
            self.cache.add_weight(slot, std::mem::take(&mut self.lookup.bytes_read) + self.row_bytes);
        } else {
            self.cache.sample(slot);
        }
    }

    #[cold]
    fn check_contents(&mut self, slot: u32) {
        for state in 0..self.states.len() {
            if let Err(error) = self.cache.columns[state].check_contents(slot) {
                self.unfit_value = Some(self.codec_error(state, slot, error));
            }
        }
    }

    /// The selected key's slot, unless it is known to have nothing of `state`.
    #[inline]
    fn slot_with(&self, state: usize) -> Option<u32> {
        self.selected.filter(|&slot| self.cache.slots[slot].written.has(state))
    }

    #[inline]
    fn slot_to_change(&mut self) -> u32 {
        let slot = *self.selected.get_or_insert_with(|| {
            let slot = self.cache.insert(self.lookup.key.clone());
            self.cache.slots[slot].stored = self.lookup.stored;
            slot
        });
        self.cache.mark_dirty(slot);
        slot
    }

    #[inline]
    fn is_partial(&self, slot: u32) -> bool {
        self.cache.slots[slot].stored == Stored::Unknown
    }

    #[inline]
    fn writes_parts(&self) -> bool {
        self.only_adds && self.has_overflowed
    }

    /// Where messages read nothing, a filter saves little, and the cache has better use for the room.
    fn filter_bytes(&self) -> usize {
        self.share.even_share() / if self.only_adds { 16 } else { 3 }
    }

    fn codec_error(
        &self,
        state: usize,
        slot: u32,
        source: flow_core::engine::codec::CodecError,
    ) -> StateError {
        StateError::Codec {
            state: self.states[state].1.clone(),
            key: self.cache.slots[slot].key.clone(),
            source,
        }
    }
}

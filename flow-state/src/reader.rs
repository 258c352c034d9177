//! Reads a snapshot without the code that wrote it, for `flow inspect`.

use std::ops::Range;

use flow_core::engine::{Snapshot, TimerEntry};
use flow_core::{Key, Result, TimeDomain};

use crate::error::StateError;
use crate::layout::{self, Field};
use crate::resources::Resources;
use crate::store::{self, Store};

/// All that is stored for a key, but for the pages of its maps and lists.
pub struct StoredKey {
    pub key: Key,
    /// By their ids. One that is stored in parts comes once for each.
    pub states: Vec<(u32, Vec<u8>)>,
    pub timers: Vec<(TimeDomain, TimerEntry)>,
}

impl StoredKey {
    fn new(key: Key, record: &[u8]) -> Result<Self> {
        let mut stored = Self { key, states: Vec::new(), timers: Vec::new() };
        for field in layout::fields(record) {
            match field? {
                Field::Part => {}
                Field::Timer(domain, timer) => stored.timers.push((domain, timer)),
                Field::State { id, bytes } => stored.states.push((id, bytes.to_vec())),
            }
        }
        stored.timers.sort_by_key(|&(domain, timer)| (domain as usize, timer));
        stored.timers.dedup_by_key(|(domain, timer)| (*domain, timer.trigger, timer.stream));
        Ok(stored)
    }
}

pub struct SnapshotReader {
    store: Box<dyn Store>,
    groups: u16,
}

impl SnapshotReader {
    /// `groups` is how many key groups the job has. Any number of readers may have a snapshot open.
    pub fn open(resources: &Resources, snapshot: &Snapshot, groups: u16) -> Result<Self> {
        Ok(Self { store: store::open(resources, snapshot, false)?, groups })
    }

    pub fn get(&mut self, key: &Key) -> Result<Option<StoredKey>> {
        let (mut stored_key, mut record) = (Vec::new(), Vec::new());
        layout::put_record_key(&mut stored_key, key, self.groups);
        self.store.get(&stored_key, &mut record)?.then(|| StoredKey::new(key.clone(), &record)).transpose()
    }

    pub fn for_each(
        &mut self,
        groups: Range<u16>,
        mut visit: impl FnMut(StoredKey) -> Result<()>,
    ) -> Result<()> {
        self.store.scan(groups, &mut |key, value| match value.first() {
            Some(&layout::PAGE) => Ok(()),
            _ => visit(StoredKey::new(layout::parse_record_key(key)?, value)?),
        })
    }

    pub fn page(&mut self, key: &Key, state: u32, page: u64) -> Result<Vec<u8>> {
        read_page(&mut *self.store, key, self.groups, state, page)
    }
}

pub(crate) fn read_page(
    store: &mut dyn Store,
    key: &Key,
    groups: u16,
    state: u32,
    page: u64,
) -> Result<Vec<u8>> {
    let (mut stored_key, mut value) = (Vec::new(), Vec::new());
    layout::put_page_key(&mut stored_key, key, groups, state, page);
    if !store.get(&stored_key, &mut value)? {
        return Err(MISSING_PAGE.into());
    }
    value.remove(0);
    Ok(value)
}

pub(crate) const MISSING_PAGE: StateError =
    StateError::Damaged { what: "a page of a map or a list is missing" };

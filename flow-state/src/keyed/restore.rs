//! Fills empty state from the snapshots of a checkpoint, however they divided the key groups.

use std::borrow::Cow;

use flow_core::engine::codec::CodecError;
use flow_core::{Error, Key, Result, Slot, Upgrade};

use super::KeyedState;
use crate::layout::{self, Field};
use crate::store::{self, RunBuilder};
use crate::timers::WakeUpBatch;

/// A snapshot to restore from, and the key groups that it holds.
#[derive(Clone)]
pub struct StoredPiece {
    pub groups: std::ops::Range<u16>,
    pub snapshot: flow_core::engine::Snapshot,
}

/// What a restore changes in what is stored.
#[derive(Clone, Default)]
pub struct Amendments {
    /// The ids of the states and timer streams to leave out.
    pub dropped: Vec<u32>,
    pub upgrades: Vec<Upgrade>,
    /// If the snapshots have keys of other slots too: the slot whose keys to keep.
    pub only_keys_of: Option<Slot>,
}

impl Amendments {
    fn changes_nothing(&self) -> bool {
        self.dropped.is_empty()
            && self.only_keys_of.is_none()
            && self.upgrades.iter().flat_map(Upgrade::rewritten_states).next().is_none()
    }

    fn keeps(&self, key: &Key) -> bool {
        self.only_keys_of.is_none_or(|slot| slot.has_key(key))
    }

    fn upgraded<'a>(&self, id: u32, stored: &'a [u8]) -> Result<Cow<'a, [u8]>, CodecError> {
        self.upgrades.iter().try_fold(Cow::Borrowed(stored), |bytes, upgrade| {
            Ok(upgrade.rewrite(id, &bytes)?.map_or(bytes, Cow::Owned))
        })
    }
}

/// Makes the error for a stored value of a state, given by its index, that the code cannot read.
type Mismatch<'a> = &'a dyn Fn(usize, &Key, CodecError) -> Error;

/// What a restore has collected and not yet passed on.
struct Collected {
    copied: Option<RunBuilder>,
    wake_ups: [WakeUpBatch; 2],
}

impl KeyedState {
    /// Reads every stored key of the owned groups once: to rebuild the index of timers, and to find a value
    /// that no longer decodes now rather than days later.
    pub fn restore(
        &mut self,
        pieces: &[StoredPiece],
        amendments: &Amendments,
        mismatch: Mismatch<'_>,
    ) -> Result<()> {
        let owned = self.owned_groups.clone();
        let shared =
            |piece: &StoredPiece| piece.groups.start.max(owned.start)..piece.groups.end.min(owned.end);
        let is_needed = |piece: &&StoredPiece| !shared(piece).is_empty() && !piece.snapshot.files.is_empty();
        // In a savepoint of slots, two pieces may have keys of one group.
        let needed: Vec<_> = pieces.iter().filter(is_needed).collect();
        for piece in &needed {
            // Carrying on in the same files saves copying them now and uploading them again later.
            let adopt = needed.len() == 1
                && piece.groups == owned
                && amendments.changes_nothing()
                && store::can_adopt(&self.resources, &piece.snapshot);
            let mut source = store::open(&self.resources, &piece.snapshot, adopt)?;
            let copied = (!adopt).then(|| RunBuilder::with_capacity(0));
            let mut collected = Collected { copied, wake_ups: Default::default() };
            let limit = (self.share.even_share() / 4).clamp(64 << 10, 256 << 20);
            source.scan(shared(piece), &mut |key, value| {
                self.restore_entry(key, value, amendments, mismatch, &mut collected)?;
                let wake_ups: usize = collected.wake_ups.iter().map(WakeUpBatch::bytes).sum();
                if wake_ups + collected.copied.as_ref().map_or(0, RunBuilder::bytes) > limit {
                    self.pass_on(&mut collected)?;
                }
                Ok(())
            })?;
            self.pass_on(&mut collected)?;
            if adopt {
                self.lookup.store = Some(source);
            }
        }
        Ok(())
    }

    fn restore_entry<'a>(
        &mut self,
        stored_key: &[u8],
        value: &'a [u8],
        amendments: &Amendments,
        mismatch: Mismatch<'_>,
        collected: &mut Collected,
    ) -> Result<()> {
        let dropped = &amendments.dropped;
        let checked = |id: u32, key: &Key, bytes: &'a [u8]| {
            let Some(state) = self.states.iter().position(|(known, _)| *known == id) else {
                return Ok(Cow::Borrowed(bytes));
            };
            let check = |bytes: Cow<'a, [u8]>| {
                self.cache.columns[state].check(&bytes, self.hides_fields[state]).map(|()| bytes)
            };
            amendments.upgraded(id, bytes).and_then(check).map_err(|error| mismatch(state, key, error))
        };
        if let Some((&layout::PAGE, page)) = value.split_first() {
            let (key, id) = layout::parse_page_key(stored_key)?;
            if !dropped.contains(&id) && amendments.keeps(&key) {
                let page = checked(id, &key, page)?;
                self.has_stored_pages = true;
                collected
                    .copied
                    .iter_mut()
                    .for_each(|copied| copied.put(stored_key, &[&[layout::PAGE], &*page].concat()));
            }
            return Ok(());
        }

        let key = layout::parse_record_key(stored_key)?;
        if !amendments.keeps(&key) {
            return Ok(());
        }
        let (mut kept, mut any, mut earliest) = (Vec::new(), false, [None; 2]);
        let has_parts = layout::count_parts(value) > 1;
        for field in layout::fields(value) {
            let field = field?;
            if field.id().is_some_and(|id| dropped.contains(&id)) {
                continue;
            }
            let upgraded;
            let field = match field {
                Field::State { id, bytes } => {
                    let state = self.states.iter().position(|(known, _)| *known == id);
                    if let Some(state) = state.filter(|&state| has_parts && !self.merges[state]) {
                        return Err(mismatch(state, &key, CodecError::InParts));
                    }
                    upgraded = checked(id, &key, bytes)?;
                    Field::State { id, bytes: &upgraded }
                }
                Field::Timer(domain, timer) => {
                    self.holds.add(domain, timer);
                    let first = earliest[domain as usize].get_or_insert(timer.trigger);
                    *first = timer.trigger.min(*first);
                    field
                }
                Field::Part => field,
            };
            any |= field.id().is_some();
            if collected.copied.is_some() {
                layout::put_field(&mut kept, field);
            }
        }
        if any {
            let parts =
                if has_parts { layout::count_parts(if kept.is_empty() { value } else { &kept }) } else { 1 };
            self.stored_keys += parts;
            self.evicted.add(&key, parts, self.filter_bytes());
            for (wake_ups, time) in collected.wake_ups.iter_mut().zip(earliest) {
                time.into_iter().for_each(|time| wake_ups.push(time, &key, self.lookup.groups));
            }
            collected.copied.iter_mut().for_each(|copied| copied.put(stored_key, &kept));
        }
        Ok(())
    }

    fn pass_on(&mut self, collected: &mut Collected) -> Result<()> {
        for (cold, batch) in self.cold.iter_mut().zip(std::mem::take(&mut collected.wake_ups)) {
            cold.add(batch, &self.resources)?;
        }
        match &mut collected.copied {
            Some(copied) => self.store_changes(
                std::mem::replace(copied, RunBuilder::with_capacity(0)),
                store::Churn::OneWay,
                None,
            ),
            None => Ok(()),
        }
    }
}

//! One of the equal parts of a job that several processes share.

/// One of the equal parts of a job that several processes share. It runs on one of them at a time, and may move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    index: u16,
    count: u16,
}

impl Slot {
    /// All the slots of a job that has `count`.
    pub fn all(count: u16) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count })
    }

    /// Its number, from zero.
    pub fn index(self) -> u16 {
        self.index
    }

    /// How many slots the job has. Only a new job, such as one from a savepoint, has another count.
    pub fn count(self) -> u16 {
        self.count
    }

    /// Whether the source partition of this number is the slot's to read.
    pub fn owns(self, partition: u64) -> bool {
        partition % u64::from(self.count) == u64::from(self.index)
    }

    /// Whether `key` is the slot's.
    #[doc(hidden)]
    pub fn has_key(self, key: &crate::Key) -> bool {
        key.group(self.count) == self.index
    }

    /// The key groups, of so many, that its keys are in. It may share the first and the last with its neighbours.
    #[doc(hidden)]
    pub fn key_groups(self, groups: u16) -> std::ops::Range<u16> {
        let first_hash = |index: u16| (u32::from(index) << 16).div_ceil(self.count.into());
        let group_of = |hash: u32| ((hash * u32::from(groups)) >> 16) as u16;
        group_of(first_hash(self.index))..group_of(first_hash(self.index + 1) - 1) + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    #[test]
    fn each_key_is_in_the_groups_of_its_slot() -> crate::Fallible {
        for (count, groups) in [(1, 1024), (3, 1024), (7, 32), (1000, 1024), (5, 2)] {
            for number in 0..2000 {
                let key = Key::of(&number)?;
                let owner = Slot::all(count).find(|slot| slot.has_key(&key)).ok_or("it has no slot")?;
                assert!(owner.key_groups(groups).contains(&key.group(groups)), "{number} of {count} slots");
            }
        }
        assert_eq!(Vec::from_iter(Slot::all(3).map(|slot| slot.key_groups(8))), [0..3, 2..6, 5..8]);
        Ok(())
    }
}

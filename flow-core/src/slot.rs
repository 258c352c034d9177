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

    /// How many slots the job has. This never changes.
    pub fn count(self) -> u16 {
        self.count
    }

    /// Whether the source partition of this number is the slot's to read.
    pub fn owns(self, partition: u64) -> bool {
        partition % u64::from(self.count) == u64::from(self.index)
    }
}

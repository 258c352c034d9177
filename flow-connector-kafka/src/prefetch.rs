//! How much of one partition a consumer may fetch ahead.

/// The limits of one partition's queue, and the most memory that it takes with a batch on top of those.
#[derive(Clone, Copy)]
pub(crate) struct Prefetch {
    pub(crate) kbytes: &'static str,
    pub(crate) records: &'static str,
    pub(crate) bytes: usize,
}

impl Prefetch {
    pub(crate) const LARGE: Self = Self { kbytes: "4096", records: "30000", bytes: 16 << 20 };
    const SMALL: Self = Self { kbytes: "1024", records: "4000", bytes: 6 << 20 };

    pub(crate) fn within(memory: usize) -> Self {
        if memory >= 8 * Self::LARGE.bytes { Self::LARGE } else { Self::SMALL }
    }
}

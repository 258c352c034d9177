//! One memory budget for everything that grows with the data.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[cfg(feature = "rocksdb")]
const OPEN_TABLE_FILES: usize = 256;

/// How much memory the jobs that share it may use for state, timers and queues. Clones are the same budget.
///
/// Half goes to cached state and timers, a fifth to RocksDB's own cache of blocks, indexes and filters, and a
/// tenth to queues. The rest is left for changes on their way to RocksDB. State that is kept in memory by choice has
/// nowhere else to go, and is not limited.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Account>);

struct Account {
    bytes: usize,
    cached: AtomicUsize,
    caches: AtomicUsize,
    #[cfg(feature = "rocksdb")]
    blocks: std::sync::OnceLock<rocksdb::Cache>,
}

impl MemoryBudget {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Account {
            bytes,
            cached: AtomicUsize::new(0),
            caches: AtomicUsize::new(0),
            #[cfg(feature = "rocksdb")]
            blocks: std::sync::OnceLock::new(),
        }))
    }

    /// Its size in bytes.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// An estimate of the bytes that cached state and timers take now.
    #[doc(hidden)]
    pub fn cached_bytes(&self) -> usize {
        self.0.cached.load(Relaxed)
    }

    #[doc(hidden)]
    pub fn queue_bytes(&self) -> usize {
        self.0.bytes / 10
    }

    #[cfg(feature = "rocksdb")]
    pub(crate) fn block_cache(&self) -> &rocksdb::Cache {
        self.0.blocks.get_or_init(|| rocksdb::Cache::new_lru_cache(self.0.bytes / 5))
    }

    /// How many table files one store may have open. All stores share one allowance.
    #[cfg(feature = "rocksdb")]
    pub(crate) fn files_per_store(&self) -> usize {
        (OPEN_TABLE_FILES / self.0.caches.load(Relaxed).max(1)).clamp(8, 256)
    }

    /// How many runs one store may have. A compaction or a scan has them all open, and a look-up needs a piece of each
    /// one's index and filter in the block cache.
    #[cfg(feature = "rocksdb")]
    pub(crate) fn runs_per_store(&self) -> usize {
        let blocks = self.0.bytes / 5 / self.0.caches.load(Relaxed).max(1);
        (blocks >> 18).clamp(8, self.files_per_store())
    }

    pub(crate) fn join(&self) -> CacheShare {
        self.0.caches.fetch_add(1, Relaxed);
        CacheShare { budget: self.clone(), used: 0 }
    }
}

/// 1 GiB.
impl Default for MemoryBudget {
    fn default() -> Self {
        Self::new(1 << 30)
    }
}

impl std::fmt::Debug for MemoryBudget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MemoryBudget").field(&self.0.bytes).finish()
    }
}

/// One cache's part of a budget. A cache may grow past an even share while others leave room.
pub(crate) struct CacheShare {
    budget: MemoryBudget,
    used: usize,
}

impl CacheShare {
    pub(crate) fn even_share(&self) -> usize {
        self.budget.0.bytes / 2 / self.budget.0.caches.load(Relaxed).max(1)
    }

    /// Records this cache's size, and says whether it should be emptied.
    pub(crate) fn report(&mut self, used: usize) -> bool {
        let shared = &self.budget.0;
        if used != self.used {
            shared.cached.fetch_add(used.wrapping_sub(std::mem::replace(&mut self.used, used)), Relaxed);
        }
        shared.cached.load(Relaxed) > shared.bytes / 2 && used > self.even_share()
    }
}

impl Drop for CacheShare {
    fn drop(&mut self) {
        self.report(0);
        self.budget.0.caches.fetch_sub(1, Relaxed);
    }
}

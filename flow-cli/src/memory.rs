//! What the process gives up for a small `--memory`.

use std::sync::OnceLock;

use flow_runtime::MemoryBudget;

static TUNE_ALLOCATOR: OnceLock<fn(usize)> = OnceLock::new();

/// The binary chooses the allocator, so only it can fit that to a budget of so many bytes.
#[doc(hidden)]
pub fn on_budget(tune_allocator: fn(usize)) {
    TUNE_ALLOCATOR.get_or_init(|| tune_allocator);
}

/// Huge pages make a job faster, and waste tens of MiB, which a small budget cannot spare.
pub(crate) fn budget_of(bytes: usize) -> MemoryBudget {
    #[cfg(target_os = "linux")]
    if bytes < 512 << 20
        && let Err(error) = rustix::thread::disable_transparent_huge_pages(true)
    {
        tracing::debug!("cannot turn huge pages off: {error}");
    }
    if let Some(tune_allocator) = TUNE_ALLOCATOR.get() {
        tune_allocator(bytes);
    }
    MemoryBudget::new(bytes)
}

//! What the process gives up for a small `--memory`.

use std::sync::OnceLock;

use flow_runtime::MemoryBudget;

static BE_FRUGAL: OnceLock<fn()> = OnceLock::new();

/// The binary chooses the allocator, so only it can tell that to give freed memory back at once.
#[doc(hidden)]
pub fn on_small_budget(be_frugal: fn()) {
    BE_FRUGAL.get_or_init(|| be_frugal);
}

/// Huge pages, and keeping freed memory for a moment, both make a job faster. Each wastes tens of MiB, which a small budget
/// cannot spare.
pub(crate) fn budget_of(bytes: usize) -> MemoryBudget {
    #[cfg(target_os = "linux")]
    if bytes < 512 << 20
        && let Err(error) = rustix::thread::disable_transparent_huge_pages(true)
    {
        tracing::debug!("cannot turn huge pages off: {error}");
    }
    if let Some(be_frugal) = BE_FRUGAL.get().filter(|_| bytes < 96 << 20) {
        be_frugal();
    }
    MemoryBudget::new(bytes)
}

//! The `flow` binary.

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is kept is a multiple of this, which is 4 until a job has a budget.
#[cfg(feature = "mimalloc")]
const PURGE_DELAY_MILLIS: std::ffi::c_long = 5;

fn main() -> std::process::ExitCode {
    #[cfg(feature = "mimalloc")]
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    #[cfg(feature = "mimalloc")]
    flow_cli::on_budget(keep_freed_memory_for);
    flow_cli::main(flow_cli::Registry::new())
}

/// Memory that is given back must be cleared by the kernel when it is taken again, which costs a job with large state a fifth
/// of its time. A small budget cannot spare what is kept meanwhile.
#[cfg(feature = "mimalloc")]
fn keep_freed_memory_for(budget: usize) {
    let millis = match budget >> 20 {
        ..96 => 0,
        96..512 => 20,
        512.. => 2000,
    };
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_mult, millis / PURGE_DELAY_MILLIS);
}

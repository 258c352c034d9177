//! The `flow` binary.

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second, by when an emptied cache has been filled again beside it.
    #[cfg(feature = "mimalloc")]
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 5);
    #[cfg(feature = "mimalloc")]
    flow_cli::on_small_budget(|| mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_mult, 0));
    flow_cli::main(flow_cli::Registry::new())
}

//! Runs the crash simulation for many seeds on all cores: `cargo xtask simulate [SEEDS]`.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use flow_core::Fallible;
use flow_testkit::simulation::check_seed;

fn main() -> Fallible {
    let seeds: u64 = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse())?;
    let (next, starts) = (AtomicU64::new(0), AtomicUsize::new(0));
    let check_seeds = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds) {
            match check_seed(seed) {
                Ok(count) => starts.fetch_add(count, Relaxed),
                Err(fault) => {
                    eprintln!(
                        "seed {seed} fails: {fault}\nreplay it with: FLOW_SEED={seed} cargo test -p flow-testkit simulation"
                    );
                    std::process::exit(1);
                }
            };
        }
    };
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(check_seeds))));
    println!("{seeds} seeds and {} starts of the job: no row lost, none repeated", starts.into_inner());
    Ok(())
}

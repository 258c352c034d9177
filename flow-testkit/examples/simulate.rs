//! Runs the crash simulation for many seeds on all cores: `cargo xtask simulate [SEEDS]`.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::simulation::check_seed;

/// A seed takes some tens of milliseconds. One that takes this long is a job that will never end.
const PATIENCE: Duration = Duration::from_secs(300);

static NEXT_SEED: AtomicU64 = AtomicU64::new(0);
static STARTS: AtomicUsize = AtomicUsize::new(0);

fn main() -> Fallible {
    let seeds: u64 = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse())?;
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(|| check_seeds_below(seeds)))));
    println!("{seeds} seeds and {} starts of the job: no row lost, none repeated", STARTS.load(Relaxed));
    Ok(())
}

fn check_seeds_below(end: u64) {
    for seed in std::iter::repeat_with(|| NEXT_SEED.fetch_add(1, Relaxed)).take_while(|seed| *seed < end) {
        if seed > 0 && seed.is_multiple_of(5_000) {
            eprintln!("at seed {seed} of {end}");
        }
        // The seed runs on a thread of its own, so that this one can give up waiting for it.
        let (sender, outcome) = mpsc::channel();
        std::thread::spawn(move || sender.send(check_seed(seed).map_err(|fault| fault.to_string())));
        match outcome.recv_timeout(PATIENCE).unwrap_or_else(|silence| Err(format!("no outcome: {silence}"))) {
            Ok(starts) => STARTS.fetch_add(starts, Relaxed),
            Err(fault) => {
                eprintln!("seed {seed} fails: {fault}");
                eprintln!("replay it with: FLOW_SEED={seed} cargo test -p flow-testkit simulation");
                std::process::exit(1);
            }
        };
    }
}

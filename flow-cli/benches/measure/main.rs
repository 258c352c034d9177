//! Measures what `docs/performance.md` reports beside the comparison with Flink: `cargo xtask measure [WHAT]...`.

mod checkpoints;
mod connectors;
mod files;
mod flat;
mod kafka;
mod live;
mod memory;
mod meta;
mod probes;
mod reads;
mod rules;
mod skew;
mod slots;
mod strain;

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::Scratch;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Fallible {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let all = [
        ("flat", flat::measure as fn() -> Fallible),
        ("memory", memory::measure),
        ("skew", skew::measure),
        ("strain", strain::measure),
        ("checkpoints", checkpoints::measure),
        ("live", live::measure),
        ("rules", rules::measure),
        ("reads", reads::measure),
        ("kafka", kafka::measure),
        ("connectors", connectors::measure),
        ("meta", meta::measure),
        ("slots", slots::measure),
    ];
    if let Some(unknown) = chosen.iter().find(|name| all.iter().all(|(known, _)| known != name)) {
        return Err(
            format!("`{unknown}`: {}", flow_core::did_you_mean(unknown, all.map(|(name, _)| name))).into()
        );
    }
    all.into_iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
        .try_for_each(|(_, measure)| measure())
}

/// Runs the folder's `job.yaml`.
fn flow_run(folder: &Scratch, options: &str) -> Command {
    folder.command(env!("CARGO_BIN_EXE_flow"), &format!("run job.yaml {options}"))
}

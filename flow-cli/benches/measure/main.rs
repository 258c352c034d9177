//! Measures memory, checkpoints and flat costs: `cargo xtask measure [memory|checkpoints|flat]`.
//! `docs/performance.md` has the results.

mod checkpoints;
mod flat;
mod memory;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use flow_core::{Clock, Fallible, SystemClock};
use flow_testkit::{Process, Scratch};

fn main() -> Fallible {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let all = [
        ("flat", flat::measure as fn() -> Fallible),
        ("memory", memory::measure),
        ("checkpoints", checkpoints::measure),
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

fn input(rows: u64, line: impl Fn(u64) -> String) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    let mut file = BufWriter::new(File::create(folder.path("in.jsonl"))?);
    (0..rows).try_for_each(|index| writeln!(file, "{}", line(index)))?;
    file.into_inner()?.sync_all()?;
    Ok(folder)
}

/// Runs `computation` on the folder's input, and returns the seconds and the peak resident MiB (Linux only).
fn run(folder: &Scratch, schema: &str, computation: &str, options: &[&str]) -> Fallible<(f64, u64)> {
    let source = format!(
        "{{ file: {{ path: in.jsonl }}, schema: {{ {schema}, at: timestamp }}, time: {{ column: at }} }}"
    );
    folder.write(
        "job.yaml",
        format!("sources: {{ in: {source} }}\ncomputations: {{ c: {{ {computation} }} }}"),
    )?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_flow"));
    command.args(["run", "job.yaml", "--fresh", "--workers", "2"]).args(options).current_dir(folder.path(""));
    let (started, mut process, mut peak) = (SystemClock.now(), Process::start(&mut command)?, 0);
    while process.is_running()? {
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
        peak = peak.max(kib.unwrap_or(0) >> 10);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let seconds = (SystemClock.now() - started).to_duration().as_secs_f64();
    process.wait()?.assert(0, &["finished"]);
    Ok((seconds, peak))
}

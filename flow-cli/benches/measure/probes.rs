//! Time, processor time and memory, from Linux's `/proc`.

use std::fmt::Display;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use flow_core::Fallible;
use flow_testkit::{Process, Usage};

pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: u64,
}

/// Seconds since the first call.
#[expect(clippy::disallowed_methods, reason = "a job's clock counts whole milliseconds")]
pub(crate) fn seconds() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

/// `process` is an id, or `self`.
pub(crate) fn cpu_seconds(process: impl Display) -> f64 {
    Usage::of(process).unwrap_or_default().cpu_seconds
}

/// Runs the commands at once, to their end, and adds up their costs.
pub(crate) fn cost_of<const N: usize>(mut commands: [Command; N]) -> Fallible<Cost> {
    let started = seconds();
    let mut processes = commands.iter_mut().map(Process::start).collect::<Result<Vec<_>, _>>()?;
    while processes.iter_mut().map(Process::is_running).collect::<Result<Vec<_>, _>>()?.contains(&true) {
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut cost = Cost { seconds: seconds() - started, cpu_seconds: 0.0, peak_mib: 0 };
    for process in processes {
        let usage = process.wait()?.assert(0, &[]).usage;
        cost.cpu_seconds += usage.cpu_seconds;
        cost.peak_mib += usage.peak_mib as u64;
    }
    Ok(cost)
}

/// Calls `send` so many times at an even pace, with the time.
pub(crate) fn at_rate(count: u32, per_second: u32, mut send: impl FnMut(f64) -> Fallible) -> Fallible {
    let started = seconds();
    (0..count).try_for_each(|index| {
        let due = started + f64::from(index) / f64::from(per_second);
        std::thread::sleep(Duration::from_secs_f64((due - seconds()).max(0.0)));
        send(seconds())
    })
}

/// Leaves out the first tenth, which includes the job's start.
pub(crate) fn percentiles(mut latencies: Vec<f64>) -> String {
    latencies.drain(..latencies.len() / 10);
    latencies.sort_by(f64::total_cmp);
    let millis = |percent: usize| latencies[latencies.len() * percent / 100] * 1e3;
    format!("median {:.1} ms, 99th percentile {:.1} ms", millis(50), millis(99))
}

/// The share of a core that a running process takes over ten seconds, in percent.
pub(crate) fn load_of(process: u32) -> f64 {
    let (started, before) = (seconds(), cpu_seconds(process));
    std::thread::sleep(Duration::from_secs(10));
    (cpu_seconds(process) - before) / (seconds() - started) * 100.0
}

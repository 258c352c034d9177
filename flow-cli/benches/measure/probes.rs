//! Time, processor time and memory, from Linux's `/proc`.

use std::fmt::Display;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use flow_core::Fallible;
use flow_testkit::Process;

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
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let user_and_system = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    user_and_system.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_A_SECOND
}

fn peak_mib(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0_u64) >> 10
}

/// Runs the commands at once, to their end, and adds up their costs.
pub(crate) fn cost_of<const N: usize>(mut commands: [Command; N]) -> Fallible<Cost> {
    let started = seconds();
    let mut processes = commands.iter_mut().map(Process::start).collect::<Result<Vec<_>, _>>()?;
    let (mut used, mut any_runs) = ([(0.0, 0); N], true);
    while std::mem::take(&mut any_runs) {
        for (process, (cpu, peak)) in processes.iter_mut().zip(&mut used) {
            if process.is_running()? {
                (*cpu, *peak) = (cpu_seconds(process.id()), peak_mib(process.id()).max(*peak));
                any_runs = true;
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = seconds() - started;
    for process in processes {
        process.wait()?.assert(0, &[]);
    }
    let (cpu_seconds, peak_mib) = used.iter().fold((0.0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    Ok(Cost { seconds, cpu_seconds, peak_mib })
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

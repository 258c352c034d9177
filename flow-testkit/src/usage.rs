//! What a process uses, from Linux's `/proc`.

use std::fmt::Display;

/// What a process uses, or has used so far.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Usage {
    /// Resident memory.
    pub resident_mib: f64,
    /// The most that this has been.
    pub peak_mib: f64,
    /// The part of it that is code. A debug build has much more.
    pub code_mib: f64,
    /// Open files and sockets.
    pub descriptors: usize,
    /// Threads.
    pub threads: usize,
    /// In user and in kernel mode.
    pub cpu_seconds: f64,
    /// Its calls that read, even if they got nothing.
    pub reads: u64,
    /// What they got, also from the page cache.
    pub bytes_read: u64,
}

impl Usage {
    /// `process` is an id, or `self`. None if it has ended.
    pub fn of(process: impl Display) -> Option<Self> {
        const TICKS_A_SECOND: f64 = 100.0;
        let read = |name: &str| std::fs::read_to_string(format!("/proc/{process}/{name}")).ok();
        let (status, io, stat) = (read("status")?, read("io")?, read("stat")?);
        let user_and_system = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
        Some(Self {
            resident_mib: field(&status, "VmRSS:")? as f64 / 1024.0,
            peak_mib: field(&status, "VmHWM:")? as f64 / 1024.0,
            code_mib: field(&status, "RssFile:")? as f64 / 1024.0,
            descriptors: std::fs::read_dir(format!("/proc/{process}/fd")).ok()?.count(),
            threads: field(&status, "Threads:")? as usize,
            cpu_seconds: user_and_system.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
                / TICKS_A_SECOND,
            reads: field(&io, "syscr:")?,
            bytes_read: field(&io, "rchar:")?,
        })
    }

    /// Asserts that its peak is within twice `--memory` and 40 MiB, if its code were as small as a release build's.
    #[track_caller]
    pub fn assert_within_budget(&self, budget_mib: f64) {
        const RELEASE_CODE_MIB: f64 = 36.0;
        assert!(self.peak_mib - self.code_mib + RELEASE_CODE_MIB < 2.0 * budget_mib + 40.0, "{self:?}");
    }

    /// Takes a later reading, and keeps the most descriptors and threads that either has.
    pub(crate) fn update(&mut self, later: Self) {
        *self = Self {
            descriptors: self.descriptors.max(later.descriptors),
            threads: self.threads.max(later.threads),
            ..later
        };
    }
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.trim_end_matches("kB").trim().parse().ok())
}

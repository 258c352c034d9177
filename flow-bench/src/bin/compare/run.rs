//! One run of one workload: its files, and what it has cost.

use std::path::{Path, PathBuf};
use std::process::Command;

use flow_core::{Fallible, Span};

use crate::Arguments;
use crate::workload::{Workload, script};

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
    /// Those before the last, which only ends the job. None for an engine that takes none.
    pub(crate) checkpoints: Option<u64>,
}

pub(crate) struct Run<'a> {
    pub(crate) workload: Workload,
    pub(crate) arguments: &'a Arguments,
    pub(crate) inputs: &'a Path,
    /// It is emptied first, and the output is left in its `out`.
    pub(crate) folder: &'a Path,
    pub(crate) interval: Span,
    pub(crate) is_checked: bool,
}

impl Run<'_> {
    pub(crate) fn out(&self) -> PathBuf {
        self.folder.join("out")
    }

    pub(crate) fn checkpoints(&self) -> PathBuf {
        self.folder.join("checkpoints")
    }

    /// The folder itself stays, since a JVM may be working in it.
    pub(crate) fn prepare(&self) -> Fallible {
        std::fs::create_dir_all(self.folder)?;
        for entry in self.folder.read_dir()? {
            let entry = entry?;
            let remove =
                if entry.file_type()?.is_dir() { std::fs::remove_dir_all } else { std::fs::remove_file };
            remove(entry.path())?;
        }
        if let Workload::Nexmark(query) = self.workload {
            std::os::unix::fs::symlink(self.inputs, self.folder.join("in"))?;
            std::fs::write(self.folder.join("job.sql"), script(query, self.is_checked)?)?;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{command} failed: {reason}")]
pub(crate) struct Failed {
    command: String,
    reason: String,
}

pub(crate) fn failed(command: &Command, reason: impl ToString) -> Failed {
    Failed { command: format!("{command:?}"), reason: reason.to_string() }
}

impl Usage {
    pub(crate) fn median(runs: Vec<Self>) -> Self {
        let of = |figure: fn(&Self) -> f64| {
            let mut sorted: Vec<f64> = runs.iter().map(figure).collect();
            sorted.sort_by(f64::total_cmp);
            sorted[sorted.len() / 2]
        };
        Self {
            seconds: of(|run| run.seconds),
            cpu_seconds: of(|run| run.cpu_seconds),
            peak_mib: of(|run| run.peak_mib),
            checkpoints: runs.iter().filter_map(|run| run.checkpoints).min(),
        }
    }
}

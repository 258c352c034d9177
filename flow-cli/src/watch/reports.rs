//! How the status page of any process shows a whole job with slots.
//!
//! The processes need not be able to reach each other, so each leaves a report in the checkpoints' store. A report has the
//! name of its first slot, which keeps their number bounded with nothing to clean up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_core::engine::{Locking, codec};
use flow_core::{Clock, Fallible, Result, Span, SystemClock, Timestamp};
use flow_runtime::engine::Storage;
use flow_runtime::{Location, Monitor, Phase, Status};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::rates::{Rate, Rates};

const FOLDER: &str = "status";
const VERSION: u8 = 1;
const SAMPLE_EVERY: Span = Span::seconds(1);
/// A report costs about as much as a checkpoint's manifest, so it is written as often, within bounds.
const LONGEST_PAUSE: Span = Span::seconds(5);
pub(super) const REPORT_LASTS: Span = Span::seconds(15);
/// The page must answer while the store does not.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one process says of itself, or several of themselves together.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) status: Status,
    /// One for each step.
    pub(super) rates: Vec<Rate>,
    /// Why `/healthz` fails, if it does.
    pub(super) illness: Option<String>,
}

impl Report {
    pub(super) fn of(monitor: &Monitor, rates: &Mutex<Rates>) -> Self {
        let status = monitor.status();
        let rates = rates.locked().until(&status);
        Self { status, rates, illness: monitor.health().err().map(|error| error.to_string()) }
    }

    fn absorb(&mut self, other: &Self) {
        let share = other.status.workers as f64 / (self.status.workers + other.status.workers).max(1) as f64;
        if self.status.absorb(other.status.clone()) {
            self.rates.iter_mut().zip(&other.rates).for_each(|(own, other)| own.absorb(other, share));
        }
    }
}

/// The processes of a job other than this one.
#[derive(Default)]
pub(super) struct Others {
    pub(super) processes: usize,
    /// The slots that no process has reported.
    pub(super) missing: Vec<u16>,
    /// Each with the first of its slots.
    pub(super) illnesses: Vec<(u16, String)>,
}

pub(crate) struct Reports {
    storage: Arc<dyn Storage>,
    pub(super) slots: u16,
    /// With when they were read. Newest first.
    known: Mutex<(Timestamp, Vec<Report>)>,
}

impl Reports {
    /// Keeps leaving this process's report, until its job has ended.
    pub(crate) fn start(checkpoints: &Location, slots: u16, monitor: Monitor) -> Result<Self> {
        let storage = checkpoints.open()?;
        let own = storage.clone();
        let report = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(keep_reporting(&*own, &monitor));
            std::io::Result::Ok(())
        };
        if let Err(error) = std::thread::Builder::new().name("flow-report".to_owned()).spawn(report) {
            tracing::warn!("the status pages of other processes will not show this one: {error}");
        }
        Ok(Self { storage, slots, known: Mutex::new((Timestamp::MIN, Vec::new())) })
    }

    /// Adds the other processes to this one's report. Call it on a thread of Tokio's that may block.
    pub(super) fn complete(&self, whole: &mut Report) -> Others {
        let (mut known, now) = (self.known.locked(), SystemClock.monotonic());
        if known.0 + SAMPLE_EVERY <= now {
            let read =
                tokio::runtime::Handle::current().block_on(tokio::time::timeout(PATIENCE, self.read()));
            known.0 = SystemClock.monotonic();
            known.1 = read.ok().and_then(Result::ok).unwrap_or_else(|| std::mem::take(&mut known.1));
        }
        let mut others = Others::default();
        for report in &known.1 {
            let (slots, is_recent) =
                (&report.status.slots, whole.status.at <= report.status.at + REPORT_LASTS);
            // If a slot has been reported since, that process has changed its slots or has gone.
            if is_recent && slots.is_disjoint(&whole.status.slots) {
                whole.absorb(report);
                others.processes += 1;
                others.illnesses.extend(slots.first().copied().zip(report.illness.clone()));
            }
        }
        others.missing = (0..self.slots).filter(|slot| !whole.status.slots.contains(slot)).collect();
        others
    }

    async fn read(&self) -> Fallible<Vec<Report>> {
        let mut reads = JoinSet::new();
        for path in self.storage.list(FOLDER).await? {
            let storage = self.storage.clone();
            reads.spawn(async move { storage.get(&path).await });
        }
        let decode = |bytes: &[u8]| codec::decode::<Report>(bytes.strip_prefix(&[VERSION])?).ok();
        let mut reports: Vec<_> =
            reads.join_all().await.into_iter().filter_map(|read| decode(&read.ok()??)).collect();
        reports.sort_by_key(|report| std::cmp::Reverse(report.status.at));
        Ok(reports)
    }
}

async fn keep_reporting(storage: &dyn Storage, monitor: &Monitor) {
    let (rates, mut due, mut reported) = (Mutex::<Rates>::default(), Timestamp::MIN, None);
    loop {
        let status = monitor.quick_status();
        if status.phase == Phase::Ended {
            return;
        }
        rates.locked().sample(&status);
        let has_moved = reported.replace(status.slots.clone()).as_ref() != Some(&status.slots);
        if let Some(first) = status.slots.first().filter(|_| has_moved || due <= status.monotonic_at)
            && let Ok(bytes) = codec::to_bytes(&Report::of(monitor, &rates))
        {
            due = status.monotonic_at + status.checkpoints.interval.min(LONGEST_PAUSE);
            // An outage of the store shows in the checkpoints.
            drop(storage.put(&format!("{FOLDER}/{first}"), [&[VERSION], &bytes[..]].concat().into()).await);
        }
        tokio::time::sleep(SAMPLE_EVERY.to_duration()).await;
    }
}

//! The latest late and bad rows of each step.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use flow_core::engine::{Locking, SideOutput};
use flow_core::{BadRow, Clock, Message, SystemClock, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::LiveJob;

const KEPT: usize = 20;
/// Of a larger row, only the start of its text is kept.
const MAX_CHARACTERS: usize = 4096;

/// A row that came late, or that was bad.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SetAside {
    /// The step that set it aside.
    pub step: String,
    /// The output that it went to: `errors`, `late` or `late.SOMETHING`.
    pub output: String,
    /// When, by the wall clock.
    pub seen_at: Timestamp,
    /// Its event time.
    pub time: Timestamp,
    /// The row. A bad one has `position`, `error` and `raw`.
    pub row: Json,
}

/// By stream.
#[derive(Default)]
pub(super) struct Latest(Mutex<BTreeMap<String, VecDeque<SetAside>>>);

impl Latest {
    pub(super) fn all(&self) -> Vec<SetAside> {
        let mut all: Vec<_> = self.0.locked().values().flatten().cloned().collect();
        all.sort_by_key(|row| row.seen_at);
        all
    }
}

/// One task's way to leave such rows. It does nothing until somebody has asked for the job's inside.
pub(crate) struct Recorder {
    live: LiveJob,
    step: Arc<str>,
}

impl Recorder {
    pub(crate) fn new(live: &LiveJob, step: &str) -> Self {
        Self { live: live.clone(), step: step.into() }
    }

    pub(crate) fn bad(&self, rows: &[Message<BadRow>]) {
        self.record("errors", rows.iter().map(|row| (row.time, &row.value as _)));
    }

    pub(crate) fn late(&self, output: &SideOutput, buffer: &dyn Any) {
        self.record(&output.name, (0..).map_while(|index| (output.get)(buffer, index)));
    }

    fn record<'a>(&self, output: &str, rows: impl Iterator<Item = (Timestamp, &'a dyn Any)>) {
        if !self.live.0.is_on.load(Relaxed) {
            return;
        }
        let (stream, rows) = (format!("{}.{output}", self.step), Vec::from_iter(rows));
        let Some(point) = self.live.0.set_aside_streams.get(&stream) else { return };
        point.offer(rows.iter().copied());
        let seen_at = SystemClock.now();
        let describe = |&(time, row): &(Timestamp, &dyn Any)| {
            let row = shortened((point.record.to_json)(row));
            SetAside { step: self.step.to_string(), output: output.to_owned(), seen_at, time, row }
        };
        let newest: Vec<_> = rows[rows.len().saturating_sub(KEPT)..].iter().map(describe).collect();
        let mut all = self.live.0.set_aside.0.locked();
        let kept = all.entry(stream).or_default();
        kept.extend(newest);
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
}

fn shortened(row: Json) -> Json {
    let text = row.to_string();
    if text.chars().nth(MAX_CHARACTERS).is_some() {
        format!("{text:.MAX_CHARACTERS$}...").into()
    } else {
        row
    }
}

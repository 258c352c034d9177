//! How fast counts have grown of late.

use std::collections::VecDeque;

use flow_core::Timestamp;
use flow_runtime::Status;

/// Rates are over so many samples.
const SAMPLES: usize = 5;

/// One step's counts, or their growth in a second.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Rate {
    pub(super) rows_in: f64,
    pub(super) rows_out: f64,
    pub(super) late: f64,
    pub(super) bad: f64,
    /// The share of its workers' time for which it had no room for output.
    pub(super) back_pressure: f64,
}

impl Rate {
    /// Adds that of another process, which has this `share` of the workers of both.
    pub(super) fn absorb(&mut self, other: &Self, share: f64) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.late += other.late;
        self.bad += other.bad;
        self.back_pressure += (other.back_pressure - self.back_pressure) * share;
    }
}

#[derive(Default)]
pub(super) struct Rates(VecDeque<(Timestamp, Vec<Rate>)>);

fn counts(status: &Status) -> impl Iterator<Item = Rate> {
    status.steps.iter().map(|step| Rate {
        rows_in: step.rows_in as f64,
        rows_out: step.rows_out as f64,
        late: step.late as f64,
        bad: step.bad as f64,
        back_pressure: step.back_pressure.as_millis() as f64 / 1000.0,
    })
}

impl Rates {
    pub(super) fn sample(&mut self, status: &Status) {
        if self.0.len() == SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back((status.monotonic_at, counts(status).collect()));
    }

    /// One for each step, from the oldest sample to `status`.
    pub(super) fn until(&self, status: &Status) -> Vec<Rate> {
        let Some((since, before)) = self.0.front().filter(|(since, _)| *since < status.monotonic_at) else {
            return vec![Rate::default(); status.steps.len()];
        };
        let seconds = (status.monotonic_at - *since).as_millis() as f64 / 1000.0;
        let growth = |(now, before): (Rate, &Rate)| Rate {
            rows_in: (now.rows_in - before.rows_in) / seconds,
            rows_out: (now.rows_out - before.rows_out) / seconds,
            // The count of late rows is restored when the job starts, which is no growth.
            late: if now.rows_in > before.rows_in { (now.late - before.late) / seconds } else { 0.0 },
            bad: (now.bad - before.bad) / seconds,
            back_pressure: ((now.back_pressure - before.back_pressure)
                / seconds
                / status.workers.max(1) as f64)
                .min(1.0),
        };
        counts(status).zip(before).map(growth).collect()
    }
}

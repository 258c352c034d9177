//! Adds up what the processes of a job with slots say of themselves.

use super::status::{CheckpointStatus, Phase, Status, StepStatus, total_lag};
use crate::topology::StepKind;

impl Status {
    /// Adds the status of another process. It changes nothing, and says so, if that runs other steps.
    #[doc(hidden)]
    pub fn absorb(&mut self, other: Self) -> bool {
        let outline = |step: &StepStatus| (step.name.clone(), step.kind);
        if !self.steps.iter().map(outline).eq(other.steps.iter().map(outline)) {
            return false;
        }
        if self.phase == Phase::Starting {
            self.phase = other.phase;
        }
        self.workers += other.workers;
        self.memory_budget += other.memory_budget;
        self.slots.extend(other.slots);
        self.slow_slots.extend(other.slow_slots);
        // Its turn is as old as it was when the other process spoke.
        self.slowest_turn =
            least(self.slowest_turn, other.slowest_turn.map(|turn| self.at - (other.at - turn)));
        self.checkpoints.absorb(other.checkpoints);
        self.steps.iter_mut().zip(other.steps).for_each(|(own, other)| own.absorb(other));
        true
    }
}

impl CheckpointStatus {
    fn absorb(&mut self, other: Self) {
        self.durable += other.durable;
        self.failures += other.failures;
        self.commit_failures += other.commit_failures;
        self.uploaded_bytes += other.uploaded_bytes;
        self.age = self.age.max(other.age);
        self.sources_are_paused |= other.sources_are_paused;
        self.troubles.extend(other.troubles);
        self.troubles.sort();
        self.troubles.dedup();
        self.recent.extend(other.recent);
        self.recent.sort_by_key(|checkpoint| checkpoint.durable_at);
        self.recent.drain(..self.recent.len().saturating_sub(super::RECENT_CHECKPOINTS));
    }
}

impl StepStatus {
    fn absorb(&mut self, other: Self) {
        self.watermark = match (self.is_waited_for(), other.is_waited_for()) {
            (true, true) => least(self.watermark, other.watermark),
            (true, false) => self.watermark,
            (false, true) => other.watermark,
            (false, false) => self.watermark.max(other.watermark),
        };
        self.lag = total_lag(
            [&*self, &other].into_iter().filter(|one| !one.partitions.is_empty()).map(|one| one.lag),
        );
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.late += other.late;
        self.bad += other.bad;
        self.dropped += other.dropped;
        self.pending_commits += other.pending_commits;
        self.back_pressure = self.back_pressure + other.back_pressure;
        self.keys = sum(self.keys, other.keys);
        self.cached_bytes = sum(self.cached_bytes, other.cached_bytes);
        self.stored_bytes = sum(self.stored_bytes, other.stored_bytes);
        self.next_timer = least(self.next_timer, other.next_timer);
        self.drops_late_rows |= other.drops_late_rows;
        self.goes_by_event_time |= other.goes_by_event_time;
        self.runs_rules |= other.runs_rules;
        self.has_open_output |= other.has_open_output;
        self.is_bounded |= other.is_bounded;
        self.waits_for = self.waits_for.take().or(other.waits_for);
        self.time = self.time.or(other.time);
        self.rules.extend(other.rules);
        self.partitions.extend(other.partitions);
        self.put_in_order();
    }

    /// A source whose partitions here are all idle holds no watermark back.
    fn is_waited_for(&self) -> bool {
        self.kind != StepKind::Source || self.partitions.iter().any(|partition| !partition.is_idle)
    }
}

fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

fn sum(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).reduce(|a, b| a + b)
}

//! When a slot takes a checkpoint ahead of time, so that rows from a shuffle need not wait an interval for their next hop.
//!
//! All slots take their regular checkpoints at the same moments. The rows of those arrive soon after, and one more
//! checkpoint sends their results on. That one brings new rows too, so each interval has only one for each hop.

use flow_checkpoint::engine::Policy;
use flow_core::{Span, Timestamp};

/// While a slot was away, event time stood still everywhere. So it takes checkpoints this long after its start, the second
/// in case its sources were slow to give rows.
const AFTER_RESTART: [Span; 2] = [Span::millis(400), Span::millis(1500)];
pub(super) const RESTART_LASTS: Span = Span::seconds(2);

pub(super) struct Hurry {
    policy: Policy,
    hops: usize,
    /// How many more it may ask for before the next regular one, and when that is.
    left: usize,
    renews_at: Timestamp,
    /// By slot: whether its frames of this round have come.
    heard: Vec<bool>,
    /// Since when something has arrived that no barrier has followed.
    waiting_since: Option<Timestamp>,
    /// Latest first.
    planned: Vec<Timestamp>,
}

impl Hurry {
    pub(super) fn new(policy: Policy, hops: usize, slots: u16, now: Timestamp) -> Self {
        let planned = AFTER_RESTART.iter().rev().map(|&after| now + after).collect();
        let (heard, renews_at) = (vec![false; slots.into()], policy.next_after(now));
        Self { policy, hops, left: hops, renews_at, heard, waiting_since: None, planned }
    }

    /// A frame has come from `slot`. It `matters` if it had rows, or has moved event time.
    pub(super) fn hear(&mut self, slot: usize, matters: bool, now: Timestamp) {
        self.heard[slot] = true;
        self.waiting_since = self.waiting_since.or(matters.then_some(now));
    }

    /// A slot has come back, and the others have nothing to send at this moment.
    pub(super) fn hear_of_restart(&mut self) {
        self.left = self.hops;
        self.heard.fill(true);
    }

    pub(super) fn passed_barrier(&mut self, now: Timestamp) {
        self.waiting_since = None;
        if self.renews_at <= now {
            (self.left, self.renews_at) = (self.hops, self.policy.next_after(now));
            self.heard.fill(false);
        }
    }

    /// Whether to ask for a checkpoint now. Call it when the log has been read to its end.
    pub(super) fn is_due(&mut self, is_draining: bool, now: Timestamp) -> bool {
        if self.planned.pop_if(|at| *at <= now).is_some() {
            return true;
        }
        // A slot that has nothing to say sends nothing, so it is waited for only so long.
        let patience = Span::millis(self.policy.interval.as_millis() / 5);
        let is_whole = |since: Timestamp| since + patience <= now || self.heard.iter().all(|&heard| heard);
        let is_due =
            self.waiting_since.is_some_and(|since| is_draining || (self.left > 0 && is_whole(since)));
        if is_due {
            (self.left, self.waiting_since) = (self.left.saturating_sub(1), None);
            self.heard.fill(false);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interval_has_one_early_checkpoint_for_each_hop_once_all_slots_are_heard_or_given_up() {
        let at = Timestamp::from_millis;
        let policy = Policy { interval: Span::seconds(5), time_limit: Span::seconds(9), origin: Some(at(0)) };
        let mut hurry = Hurry { planned: Vec::new(), ..Hurry::new(policy, 2, 2, at(0)) };
        let mut hear = |slot, millis| {
            if millis == 5000 {
                hurry.passed_barrier(at(millis));
            }
            hurry.hear(slot, true, at(millis));
            hurry.is_due(false, at(millis))
        };
        let heard = [(0, 10), (1, 20), (0, 30), (0, 1030), (0, 1040), (1, 1050), (0, 5000), (1, 5010)];
        assert_eq!(
            heard.map(|(slot, millis)| hear(slot, millis)),
            [false, true, false, true, false, false, false, true]
        );
    }
}

//! When windows fire.

use flow_core::{Span, TimeDomain, Timestamp};
use serde::{Deserialize, Serialize};

use super::Window;

/// What a window does next. One that holds no records emits nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Firing {
    /// Nothing.
    Wait,
    /// Emits its result, and keeps its records.
    Fire,
    /// Emits its result, and forgets its records.
    FireAndPurge,
    /// Forgets its records.
    Purge,
}

/// Decides when a window fires. [`Fire`] covers the usual rules.
pub trait Trigger<T>: Send + Sync + 'static {
    /// Called once `record` has been added to a window.
    fn on_record(&self, record: &T, ctx: &mut TriggerContext<'_>) -> Firing;

    /// Called when the watermark reaches the window's end.
    fn on_end(&self, _ctx: &mut TriggerContext<'_>) -> Firing {
        Firing::Fire
    }

    /// Called when what [`TriggerContext::set_timer`] set is due. Timers set here after the end of input are dropped.
    fn on_timer(&self, _domain: TimeDomain, _ctx: &mut TriggerContext<'_>) -> Firing {
        Firing::Fire
    }
}

/// What a trigger keeps for one window.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TriggerState {
    pub(super) unfired: u64,
    pub(super) tally: i64,
    /// By the watermark, and by the wall clock.
    pub(super) timers: [Option<Timestamp>; 2],
}

/// One window, as its trigger sees it.
pub struct TriggerContext<'a> {
    pub(super) window: Window,
    pub(super) watermark: Timestamp,
    pub(super) now: Timestamp,
    pub(super) state: &'a mut TriggerState,
}

impl std::fmt::Debug for TriggerContext<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TriggerContext").field("window", &self.window).finish_non_exhaustive()
    }
}

impl TriggerContext<'_> {
    /// The window.
    pub fn window(&self) -> Window {
        self.window
    }

    /// The watermark.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The wall-clock time.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// How many records have come since the window last fired or was purged.
    pub fn unfired(&self) -> u64 {
        self.state.unfired
    }

    /// A number that is the trigger's own, zero at first. When sessions merge, theirs are added up.
    pub fn tally(&mut self) -> &mut i64 {
        &mut self.state.tally
    }

    /// Asks for [`Trigger::on_timer`] at `time`. A window has one timer in each domain, and the earlier stays.
    pub fn set_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        let timer = &mut self.state.timers[domain as usize];
        *timer = Some(timer.map_or(time, |set| set.min(time)));
    }
}

/// The usual triggers, alone or together: `Fire::at_end().or_after_delay(Span::seconds(5))` gives early results.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Fire {
    at_end: bool,
    count: Option<u64>,
    delay: Option<Span>,
    firing: Firing,
}

impl Fire {
    /// When the watermark reaches the window's end, and at each record after that.
    pub fn at_end() -> Self {
        Self { at_end: true, count: None, delay: None, firing: Firing::Fire }
    }

    /// At every `count` records, and not at the end.
    pub fn after_count(count: u64) -> Self {
        Self { at_end: false, ..Self::at_end().or_after_count(count) }
    }

    /// `delay` by the wall clock after the first record since the last firing, and not at the end.
    pub fn after_delay(delay: Span) -> Self {
        Self { at_end: false, ..Self::at_end().or_after_delay(delay) }
    }

    /// Also at every `count` records.
    pub fn or_after_count(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Also `delay` by the wall clock after the first record since the last firing.
    pub fn or_after_delay(self, delay: Span) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Forgets the records at each firing, so that each result is of new ones only.
    pub fn purging(self) -> Self {
        Self { firing: Firing::FireAndPurge, ..self }
    }

    fn when(&self, due: bool) -> Firing {
        if due { self.firing } else { Firing::Wait }
    }
}

impl<T> Trigger<T> for Fire {
    fn on_record(&self, _: &T, ctx: &mut TriggerContext<'_>) -> Firing {
        if let Some(delay) = self.delay {
            ctx.set_timer(TimeDomain::WallClock, ctx.now + delay);
        }
        self.when(
            (self.at_end && ctx.window.end <= ctx.watermark)
                || self.count.is_some_and(|count| ctx.unfired() >= count),
        )
    }

    fn on_end(&self, _: &mut TriggerContext<'_>) -> Firing {
        self.when(self.at_end)
    }

    fn on_timer(&self, _: TimeDomain, ctx: &mut TriggerContext<'_>) -> Firing {
        self.when(ctx.unfired() > 0)
    }
}

//! Which windows there are.

use std::fmt;
use std::sync::Arc;

use flow_core::{DateTime, Result, Span, Timestamp, Zone};

use super::{Fire, Trigger, Window};
use crate::{LONGEST, require, require_positive};

/// How records of type `T` are divided into windows, and when those fire.
///
/// Unless it has a [`Trigger`], a window fires when the watermark reaches its end.
#[derive(Clone)]
#[must_use]
pub struct Windows<T> {
    pub(super) kind: Kind<T>,
    pub(super) lateness: Span,
    pub(super) trigger: Option<Arc<dyn Trigger<T>>>,
    offset: Span,
    zone: Option<Zone>,
    pub(super) count: Option<u64>,
}

impl<T> std::fmt::Debug for Windows<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Windows").finish_non_exhaustive()
    }
}

type Assign<T> = Arc<dyn Fn(&T, Timestamp) -> Vec<Window> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Kind<T> {
    Sliding(Grid),
    Sessions(Span),
    Global,
    Custom(String, Assign<T>),
}

/// Windows of one size that start at even steps.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) size: Span,
    pub(super) every: Span,
    offset: Span,
}

impl Grid {
    /// The start of the last window that starts at or before `time`.
    #[inline]
    pub(super) fn last_start(self, time: Timestamp) -> Timestamp {
        time - Span::millis((time - self.offset).as_millis().rem_euclid(self.every.as_millis()))
    }

    /// The end of the first window that ends after `time`.
    #[inline]
    pub(super) fn first_end(self, time: Timestamp) -> Timestamp {
        self.last_start(time - self.size) + self.every + self.size
    }

    /// The start of the stretch around `time` in which no window starts or ends. None between two windows.
    #[inline]
    pub(super) fn pane(self, time: Timestamp) -> Option<Timestamp> {
        let start = self.last_start(time);
        if self.size == self.every {
            return Some(start);
        }
        (time < start + self.size).then(|| start.max(self.first_end(time) - self.every))
    }

    /// The windows that hold `time` and end after `after`, earliest first.
    pub(super) fn windows(self, time: Timestamp, after: Timestamp) -> impl Iterator<Item = Window> {
        let ends =
            std::iter::successors(Some(self.first_end(time.max(after))), move |&end| Some(end + self.every));
        ends.map(move |end| Window::new(end - self.size, end))
            .take_while(move |window| window.start <= time && window.end < Timestamp::MAX)
    }
}

impl<T: 'static> Windows<T> {
    /// Windows of `size`, end to end since 1970.
    pub fn tumbling(size: Span) -> Self {
        Self::sliding(size, size)
    }

    /// A window of `size` that starts `every` so often since 1970. A record costs the same however many it is in.
    pub fn sliding(size: Span, every: Span) -> Self {
        Self::of(Kind::Sliding(Grid { size, every, offset: Span::ZERO }))
    }

    /// Runs of records at most `gap` apart. A session ends one gap after its last record.
    pub fn session(gap: Span) -> Self {
        Self::of(Kind::Sessions(gap))
    }

    /// Each `count` records of a key, in order of arrival. What is left fires when input ends.
    pub fn count(count: u64) -> Self {
        Self { count: Some(count), ..Self::global().trigger(Fire::at_end().or_after_count(count).purging()) }
    }

    /// One window for all of time, which without a trigger fires when input ends.
    pub fn global() -> Self {
        Self::of(Kind::Global)
    }

    /// The windows that `assign` gives for a record and its time. A job refuses to resume under another `name`,
    /// so change that when the windows change.
    pub fn assigned_by(
        name: &str,
        assign: impl Fn(&T, Timestamp) -> Vec<Window> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Kind::Custom(name.to_owned(), Arc::new(assign)))
    }

    /// Lays tumbling or sliding windows out by the clocks of `zone`, so that a day starts at its midnight and may have 23 or 25
    /// hours. A record is in the windows that hold what those clocks showed at its time.
    pub fn zone(self, zone: Zone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    /// The same windows, as a kind that needs no zone.
    pub(super) fn in_its_zone(mut self) -> Self {
        let (Kind::Sliding(grid), Some(zone)) = (&mut self.kind, self.zone.take()) else { return self };
        if let Some(ahead) = zone.fixed_offset() {
            grid.offset = Span::millis(grid.offset.as_millis() - ahead.as_millis());
            return self;
        }
        let grid = *grid;
        let assign = move |_: &T, time: Timestamp| {
            let local = zone.clock_at(time.into()).as_utc().floor();
            let in_zone = |window: Window| {
                let range =
                    zone.range_of(DateTime::in_utc(window.start.into()), DateTime::in_utc(window.end.into()));
                Window::new(range.start, range.end)
            };
            let mut windows: Vec<_> = grid.windows(local, local).map(in_zone).collect();
            // Windows that begin or end in an hour that the clocks skip may come to the same.
            windows.dedup();
            windows
        };
        Self { kind: Kind::Custom(String::new(), Arc::new(assign)), ..self }
    }

    /// Shifts tumbling or sliding windows, as for days that start at six.
    pub fn offset(mut self, offset: Span) -> Self {
        if let Kind::Sliding(grid) = &mut self.kind {
            grid.offset = offset;
        }
        Self { offset, ..self }
    }

    /// Keeps a window for `lateness` after its end. Each record that reaches it then fires it again.
    pub fn allowed_lateness(self, lateness: Span) -> Self {
        Self { lateness, ..self }
    }

    /// Lets `trigger` decide when windows fire. Each window is then kept by itself, so a record costs as much
    /// as the number of windows that it is in.
    pub fn trigger(self, trigger: impl Trigger<T>) -> Self {
        Self { trigger: Some(Arc::new(trigger)), count: None, ..self }
    }

    fn of(kind: Kind<T>) -> Self {
        Self { kind, lateness: Span::ZERO, trigger: None, offset: Span::ZERO, zone: None, count: None }
    }

    pub(super) fn validate(&self) -> Result<()> {
        require(
            (Span::ZERO..=LONGEST).contains(&self.lateness),
            "`allowed_lateness`",
            "from zero to 10,000 years",
        )?;
        require(self.count != Some(0), "a window's count", "at least 1")?;
        match self.kind {
            Kind::Sliding(Grid { size, every, offset }) => {
                require((-LONGEST..=LONGEST).contains(&offset), "`offset`", "at most 10,000 years")?;
                require_positive(size, "a window's size").and(require_positive(every, "`every`"))?;
                // In a zone whose clocks change, each window is kept by itself.
                let is_cheap = self.zone.as_ref().is_none_or(|zone| zone.fixed_offset().is_some());
                require(
                    is_cheap || size.as_millis() / every.as_millis() <= 2000,
                    "`every`",
                    "at least a 2000th of the size of a window with a `zone`",
                )?;
                // A single record makes a result of each window that it is in.
                require(
                    size.as_millis() / every.as_millis() <= 1_000_000,
                    "`every`",
                    "at least a millionth of the window's size",
                )
            }
            _ if self.zone.is_some() => {
                require(false, "`zone`", "left out, but for tumbling and sliding windows")
            }
            _ if self.offset != Span::ZERO => {
                require(false, "`offset`", "left out, but for tumbling and sliding windows")
            }
            Kind::Sessions(gap) => require_positive(gap, "a session's gap"),
            _ => Ok(()),
        }
    }
}

/// This text is stored, to refuse a change of windows under their state.
impl<T> fmt::Display for Windows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, self.count) {
            (_, Some(count)) => return write!(f, "count {count}"),
            (Kind::Sliding(Grid { size, every, .. }), _) if size == every => write!(f, "tumbling {size}")?,
            (Kind::Sliding(Grid { size, every, .. }), _) => write!(f, "sliding {size} every {every}")?,
            (Kind::Sessions(gap), _) => write!(f, "session {gap}")?,
            (Kind::Global, _) => f.write_str("global")?,
            (Kind::Custom(name, _), _) => write!(f, "assigned by {name}")?,
        }
        for (label, span) in [("offset", self.offset), ("allowed lateness", self.lateness)] {
            if span != Span::ZERO {
                write!(f, ", {label} {span}")?;
            }
        }
        self.zone.iter().try_for_each(|zone| write!(f, ", zone {zone}"))?;
        f.write_str(if self.trigger.is_some() { ", with a trigger" } else { "" })
    }
}

//! The stateless nodes that read or change a row's event time.

use std::fmt;

use flow_core::{DateTime, Span, Timestamp, Zone};
use flow_operators::Window;

#[derive(Clone)]
pub enum Retiming {
    /// Takes it from a column, which is at most so much `earlier`.
    ByColumn { column: usize, earlier: Span },
    /// Takes it from a column if that is later.
    AtLeast { column: usize },
    /// Adds it as a column.
    Stamp,
    /// Gives a row for each window that it is in, with three more columns: the window's start and end by the clock, and its
    /// last instant, which is also its new time.
    Windows { grid: Grid, by_wall_clock: bool },
}

/// Tumbling, hopping or cumulating windows, by the clocks of a zone.
#[derive(Clone)]
pub struct Grid {
    pub size: Span,
    /// Between the starts of windows or, if they cumulate, between their ends.
    pub step: Span,
    pub offset: Span,
    pub cumulates: bool,
    pub zone: Zone,
}

impl Grid {
    /// The start and the end of each window that has `time`, as the clocks show them.
    pub(crate) fn windows(&self, time: Timestamp) -> impl Iterator<Item = [DateTime; 2]> + use<> {
        let Self { size, step, offset, cumulates, .. } = *self;
        let local = self.zone.clock_at(time.into()).as_utc().floor();
        let floor =
            |length: Span| local - Span::millis((local - offset).as_millis().rem_euclid(length.as_millis()));
        let first =
            if cumulates { [floor(size), floor(step) + step] } else { [floor(step), floor(step) + size] };
        let next = move |&[start, end]: &[Timestamp; 2]| {
            Some(if cumulates { [start, end + step] } else { [start - step, end - step] })
        };
        let has_it = move |&[start, end]: &[Timestamp; 2]| local < end && end - start <= size;
        std::iter::successors(Some(first), next)
            .take_while(has_it)
            .map(|bounds| bounds.map(|bound| DateTime::in_utc(bound.into())))
    }

    pub fn instants(&self, time: Timestamp) -> Vec<Window> {
        let ranges = self.windows(time).map(|[start, end]| self.zone.range_of(start, end));
        let mut windows: Vec<_> = ranges.map(|range| Window::new(range.start, range.end)).collect();
        windows.dedup();
        windows
    }
}

/// Checkpoints hold this text.
impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { size, step, cumulates: true, .. } => write!(f, "cumulating {size} by {step}")?,
            Self { size, step, .. } if size == step => write!(f, "tumbling {size}")?,
            Self { size, step, .. } => write!(f, "hopping {size} every {step}")?,
        }
        if self.offset != Span::ZERO {
            write!(f, ", offset {}", self.offset)?;
        }
        if self.zone.fixed_offset() == Some(Span::ZERO) { Ok(()) } else { write!(f, ", zone {}", self.zone) }
    }
}

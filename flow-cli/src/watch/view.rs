//! All that the status page is made from, and what it finds.

use flow_core::Span;
use flow_runtime::Status;
use maud::Markup;

use super::rates::Rate;
use super::reports::Others;

/// A worker or a partition that is silent for so long is worth a word.
pub(super) const SUSPICIOUS_SILENCE: Span = Span::seconds(10);

pub(super) struct View<'a> {
    pub(super) status: &'a Status,
    /// One for each step.
    pub(super) rates: &'a [Rate],
    /// Why `/healthz` fails, if it does.
    pub(super) illness: Option<String>,
    /// For a job with slots. `status` and `rates` include them.
    pub(super) others: Option<Others>,
}

/// The most pressing comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    /// `/healthz` fails.
    Illness,
    /// Output is held up by something that should work.
    Outage,
    /// The job runs as it was told to, and somebody should look all the same.
    Warning,
    Note,
}

pub(super) struct Finding {
    pub(super) level: Level,
    pub(super) text: Markup,
}

impl Level {
    pub(super) fn says(self, text: Markup) -> Finding {
        Finding { level: self, text }
    }
}

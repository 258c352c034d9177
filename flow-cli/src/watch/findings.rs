//! Answers to "why is nothing coming out?", the most pressing first.

use flow_core::{Span, Timestamp};
use flow_runtime::{PartitionStatus, Phase, Status, StepKind, StepStatus};
use maud::{Markup, html};

use crate::units;

/// A worker or a partition that is silent for so long is worth a warning.
const SUSPICIOUS_SILENCE: Span = Span::seconds(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Trouble,
    Warning,
    Note,
}

pub(super) struct Finding {
    pub(super) level: Level,
    pub(super) text: Markup,
}

pub(super) fn findings(status: &Status) -> Vec<Finding> {
    let mut all = of_job(status);
    for (index, step) in status.steps.iter().enumerate().filter(|_| status.phase == Phase::Running) {
        all.extend(waiting(status, index).into_iter().chain(of_step(step)));
    }
    all.sort_by_key(|finding| finding.level);
    all
}

/// Of the partitions that feed a step and are not idle, the one that is furthest behind, with its source.
pub(super) fn holder_of(status: &Status, step: usize) -> Option<(&StepStatus, &PartitionStatus)> {
    let first_of_each =
        status.sources_of(step).into_iter().filter_map(|source| Some((source, source.partitions.first()?)));
    first_of_each.filter(|(_, partition)| !partition.is_idle).min_by_key(|(_, partition)| partition.watermark)
}

pub(super) fn is_waiting(step: &StepStatus) -> bool {
    let has_let_nothing_in = step.rows_in > 0
        && step.rows_out == 0
        && step.keys == Some(0)
        && step.watermark > Some(Timestamp::MIN);
    step.goes_by_event_time && step.watermark != Some(Timestamp::MAX) && !has_let_nothing_in
}

fn of_job(status: &Status) -> Vec<Finding> {
    let trouble = |text| Finding { level: Level::Trouble, text };
    let outage = |reason| {
        trouble(
            html! { "Exactly-once output waits, and nothing is lost, while the job tries again: " (reason) },
        )
    };
    let mut all: Vec<_> = status.checkpoints.troubles.iter().map(outage).collect();
    if status.checkpoints.sources_are_paused {
        all.push(trouble(html! { "Sources are paused until checkpoints and commits have caught up." }));
    }
    if let Some(busy) =
        status.slowest_turn.map(|turn| status.at - turn).filter(|&busy| busy > SUSPICIOUS_SILENCE)
    {
        all.push(trouble(html! {
            "A worker has been held up for " (units::roughly(busy)) ", by a step's own code, a sink or the state's disk."
        }));
    }
    if status.phase == Phase::Starting {
        let text = html! { "The job is starting: it reaches its sources and sinks, and restores its state." };
        all.push(Finding { level: Level::Note, text });
    }
    all
}

fn of_step(step: &StepStatus) -> Option<Finding> {
    let (name, seen) = (&step.name, units::number(step.rows_in));
    let (level, text) = match step.kind {
        StepKind::Source if step.partitions.is_empty() && !step.is_bounded => {
            (Level::Warning, html! { "Source " code { (name) } " has no partition to read here." })
        }
        StepKind::Computation if step.late > 0 => (
            Level::Warning,
            html! {
                (units::number(step.late)) " of " (seen) " rows came too late for " code { (name) }
                ", and are lost unless something reads its late output. A larger " code { "out_of_order" } " would wait for them."
            },
        ),
        StepKind::Computation
            if step.rows_in > 0 && step.rows_out == 0 && step.keys.unwrap_or(0) == 0 && !is_waiting(step) =>
        {
            (Level::Note, html! { code { (name) } " has let none of its " (seen) " rows through." })
        }
        _ => return None,
    };
    Some(Finding { level, text })
}

fn waiting(status: &Status, index: usize) -> Option<Finding> {
    let step = Some(&status.steps[index]).filter(|step| is_waiting(step))?;
    let (level, reason) = match holder_of(status, index) {
        Some((source, _)) if source.watermark.is_none() => (
            Level::Warning,
            html! { "Source " code { (source.name) } " has no event time, so it does not move until that source ends." },
        ),
        Some((source, partition)) => held_by(source, partition, &status.sources_of(index)),
        None => (
            Level::Note,
            html! { "All partitions are idle or have ended, so event time stands still until a row comes." },
        ),
    };
    let watermark = step.watermark?;
    let text = html! {
        code { (step.name) }
        @if watermark == Timestamp::MIN { " has no watermark yet. " } @else {
            " has its watermark at " (watermark)
            @if let Some(timer) = step.next_timer.filter(|&timer| timer > watermark) {
                ", at least " (units::roughly(timer - watermark)) " short of its next timer"
            }
            ". "
        }
        (reason)
    };
    Some(Finding { level, text })
}

fn held_by(source: &StepStatus, holder: &PartitionStatus, sources: &[&StepStatus]) -> (Level, Markup) {
    let mut all = sources.iter().flat_map(|source| &source.partitions);
    let others_are_ahead = all.any(|other| other.watermark > holder.watermark);
    let silence =
        holder.quiet_for.filter(|&quiet| quiet > SUSPICIOUS_SILENCE || holder.watermark == Timestamp::MIN);
    let text = html! {
        "Partition " code { (holder.name) } " of " code { (source.name) } " holds it back"
        @match (silence, holder.lag) {
            (Some(_), _) if holder.watermark == Timestamp::MIN => ": it has never had a row.",
            (Some(quiet), _) => { ": it has had no row for " (units::roughly(quiet)) "." },
            (None, _) if holder.quiet_for.is_some() => ": all that it has is read.",
            (None, Some(lag)) => { ", with " (units::lag(lag)) " left to read." },
            (None, None) => ".",
        }
        @if silence.is_some() && others_are_ahead {
            " If it may be quiet, set " code { "idle_after" } " in the source's " code { "time" }
            ", or in a script " code { "table.exec.source.idle-timeout" } "."
        } @else if holder.quiet_for.is_some() {
            " Event time moves only when rows come."
        }
    };
    (if silence.is_some() { Level::Warning } else { Level::Note }, text)
}

//! Why steps that go by event time stand where they do.
//!
//! Some partition is always the one that is furthest behind. It is named only if it really keeps others waiting.

use flow_core::{Lag, Span, Timestamp};
use flow_runtime::{PartitionStatus, SourceTime, Status, StepStatus};
use maud::{Markup, html};

use super::view::{Finding, Level, SUSPICIOUS_SILENCE};
use crate::units;

const STEPS_NAMED: usize = 3;

pub(super) fn is_waiting(step: &StepStatus) -> bool {
    let has_let_nothing_in =
        step.rows_out == 0 && step.keys == Some(0) && step.watermark > Some(Timestamp::MIN);
    let has_rows = step.rows_in > 0 || step.keys > Some(0);
    step.goes_by_event_time && has_rows && step.watermark != Some(Timestamp::MAX) && !has_let_nothing_in
}

/// One finding for each cause, with the steps that wait for it.
pub(super) fn waits(status: &Status) -> Vec<Finding> {
    let mut causes = Vec::<(Finding, Vec<&StepStatus>)>::new();
    for (index, step) in status.steps.iter().enumerate().filter(|(_, step)| is_waiting(step)) {
        let Some(cause) = cause_of(status, index) else { continue };
        match causes.iter_mut().find(|(known, _)| known.text.0 == cause.text.0) {
            Some((_, steps)) => steps.push(step),
            None => causes.push((cause, vec![step])),
        }
    }
    let finding = |(cause, steps): (Finding, Vec<&StepStatus>)| {
        let watermark = steps.iter().filter_map(|step| step.watermark).max().unwrap_or(Timestamp::MIN);
        cause.level.says(html! {
            @for (place, step) in steps.iter().take(STEPS_NAMED).enumerate() { @if place > 0 { ", " } code { (step.name) } }
            @if steps.len() > STEPS_NAMED { " and " (steps.len() - STEPS_NAMED) " more" }
            @if steps.len() > 1 { " wait" } @else { " waits" } " for event time, which "
            @if watermark == Timestamp::MIN { "has not begun. " } @else { "is at " (watermark) ". " }
            (cause.text)
        })
    };
    causes.into_iter().map(finding).collect()
}

/// The partitions that keep others waiting.
pub(super) fn holders(status: &Status) -> Vec<&PartitionStatus> {
    let waiting = (0..status.steps.len()).filter(|&step| is_waiting(&status.steps[step]));
    let holder = |step| {
        let sources = timed_sources(status, step);
        furthest_behind(&sources)
            .map(|(_, _, partition)| partition)
            .filter(|partition| holds_others(partition, &sources))
    };
    waiting.filter_map(holder).collect()
}

type Timed<'a> = (&'a StepStatus, SourceTime);

fn timed_sources(status: &Status, step: usize) -> Vec<Timed<'_>> {
    status.sources_of(step).into_iter().filter_map(|source| Some((source, source.time?))).collect()
}

fn furthest_behind<'a>(sources: &[Timed<'a>]) -> Option<(&'a StepStatus, SourceTime, &'a PartitionStatus)> {
    let first_of_each =
        sources.iter().filter_map(|&(source, time)| Some((source, time, source.partitions.first()?)));
    first_of_each
        .filter(|(.., partition)| !partition.is_idle)
        .min_by_key(|(.., partition)| partition.watermark)
}

/// Whether it is silent while others have rows.
fn holds_others(holder: &PartitionStatus, sources: &[Timed<'_>]) -> bool {
    let Some(quiet) = holder.quiet_for else { return false };
    let has_gone_on = |other: &PartitionStatus| match holder.watermark {
        Timestamp::MIN => other.watermark > Timestamp::MIN,
        _ => {
            other.watermark > holder.watermark
                && other.quiet_for.unwrap_or_default() + SUSPICIOUS_SILENCE < quiet
        }
    };
    sources
        .iter()
        .filter(|(_, time)| !is_for_broadcast(time))
        .flat_map(|(source, _)| &source.partitions)
        .any(has_gone_on)
}

pub(super) fn is_for_broadcast(time: &SourceTime) -> bool {
    time.idle_after == Some(Span::ZERO)
}

/// None where another finding has said it.
fn cause_of(status: &Status, step: usize) -> Option<Finding> {
    let sources = timed_sources(status, step);
    let mut partitions = sources.iter().flat_map(|(source, _)| &source.partitions);
    let is_in_doubt = partitions.any(|partition| partition.in_doubt_for > Some(Span::seconds(1)));
    let Some((source, time, holder)) = furthest_behind(&sources) else {
        let streams =
            sources.iter().filter(|(source, time)| !is_for_broadcast(time) && !source.partitions.is_empty());
        let (source, time) = streams.min_by_key(|(_, time)| time.advances_when_idle)?;
        return (!is_in_doubt).then(|| {
            Level::Note.says(html! { "Source " code { (source.name) } " is idle. " (in_silence(time)) })
        });
    };
    let is_backlog = matches!(holder.lag, Some(Lag::Records(10_000..) | Lag::Bytes(1_000_000..)));
    Some(match (holder.quiet_for, source.lag.or(holder.lag)) {
        (_, Some(left)) if is_backlog => {
            Level::Note.says(html! { "Source " code { (source.name) } " is catching up, with " (units::lag(left)) " left to read." })
        }
        _ if is_in_doubt => return None,
        (Some(quiet), _) if holds_others(holder, &sources) => held_by(source, &time, holder, quiet),
        (Some(quiet), _) if quiet > SUSPICIOUS_SILENCE => {
            Level::Note.says(html! { "Source " code { (source.name) } " has had no row of late. " (in_silence(&time)) })
        }
        _ => Level::Note.says(html! { "It moves on as rows come." }),
    })
}

fn held_by(source: &StepStatus, time: &SourceTime, holder: &PartitionStatus, quiet: Span) -> Finding {
    let level =
        if quiet > SUSPICIOUS_SILENCE && time.idle_after.is_none() { Level::Warning } else { Level::Note };
    level.says(html! {
        "Partition " code { (holder.name) } " of " code { (source.name) } " holds it back: "
        @if holder.watermark == Timestamp::MIN { "it has never had a row. " }
        @else { "it has had no row for " (units::roughly(quiet)) ". " }
        @if let Some(idle_after) = time.idle_after { "It is waited for until it has been quiet for " (idle_after) "." }
        @else { "If it may be quiet, " (set_idle_after()) "." }
    })
}

/// What event time does while a source has no rows, and which setting is missing for it to go on.
fn in_silence(time: &SourceTime) -> Markup {
    html! {
        @match (time.idle_after, time.out_of_order) {
            (Some(idle_after), _) if time.advances_when_idle => { "After " (idle_after) " of that, event time goes on by the clock." }
            (Some(_), Some(_)) => "Event time stands still until a row comes, as the job asks.",
            (idle_after, out_of_order) => {
                "Event time moves only when rows come. To let it go on by the clock, "
                @if idle_after.is_none() { (set_idle_after()) }
                @if idle_after.is_none() && out_of_order.is_none() { ", and " }
                @if out_of_order.is_none() { "state the source's " code { "out_of_order" } }
                "."
            }
        }
    }
}

fn set_idle_after() -> Markup {
    html! {
        "set " code { "idle_after" } " in the source's " code { "time" } ", or in a script " code { "table.exec.source.idle-timeout" }
    }
}

//! The tables of the status page.

use flow_core::{RuleStatus, Timestamp};
use flow_runtime::{Status, StepKind, StepStatus};
use maud::{Markup, html};

use super::event_time::holders;
use super::rates::Rate;
use super::view::View;
use crate::units;

const PARTITIONS_SHOWN: usize = 16;
const CHECKPOINTS_SHOWN: usize = 5;
const RULES_SHOWN: usize = 500;

/// The first `text_columns` are set to the left.
fn table(names: &[&str], text_columns: usize, rows: Markup) -> Markup {
    html! {
        table {
            thead { tr { @for (index, name) in names.iter().enumerate() { th.text[index < text_columns] { (name) } } } }
            tbody { (rows) }
        }
    }
}

pub(super) fn steps(View { status, rates, .. }: &View<'_>) -> Markup {
    let if_any = |count: u64| if count > 0 { units::number(count) } else { String::new() };
    let row = |step: &StepStatus, rate: &Rate| {
        html! {
            tr {
                td.text.name { (step.name) " " small.quiet { (step.kind.name()) } }
                td { (units::number(step.rows_in)) }
                td { @if step.kind != StepKind::Sink { (units::number(step.rows_out)) } }
                td { (if_any(step.late)) }
                td { (if_any(step.bad)) }
                td { @if let Some(time) = step.watermark { (behind(time, status.at)) } }
                td { @if step.kind == StepKind::Source || step.keys.is_some() { (format!("{:.0}%", rate.back_pressure * 100.0)) } }
                td { (step.keys.map(units::number).unwrap_or_default()) }
                td { (step.stored_bytes.map(units::bytes).unwrap_or_default()) }
                td { (if_any(step.pending_commits)) }
            }
        }
    };
    let names = [
        "Step",
        "In",
        "Out",
        "Late",
        "Bad",
        "Watermark lag",
        "Back pressure",
        "Keys",
        "Stored",
        "Pending commits",
    ];
    table(&names, 1, html! { @for (step, rate) in status.steps.iter().zip(*rates) { (row(step, rate)) } })
}

pub(super) fn behind(watermark: Timestamp, now: Timestamp) -> String {
    match watermark {
        Timestamp::MIN | Timestamp::MAX => units::watermark(watermark),
        _ if watermark > now => format!("{} ahead", units::roughly(watermark - now)),
        _ => units::roughly(now - watermark),
    }
}

/// Nothing, for a job that has none.
pub(super) fn rules(status: &Status) -> Markup {
    let all: Vec<_> =
        status.steps.iter().flat_map(|step| step.rules.iter().map(move |rule| (step, rule))).collect();
    let standing = |rule: &RuleStatus| {
        html! {
            @if rule.is_in_force { "in force" } @else { "not in force" }
            @if let Some(from) = rule.applies_from { " from " (from) }
            @if let Some(until) = rule.applies_until { " until " (until) }
            @if let Some(fault) = &rule.fault { "; " (fault) }
        }
    };
    let rows = html! {
        @for (step, rule) in all.iter().take(RULES_SHOWN) {
            tr.marked[rule.fault.is_some()] {
                td.text.name { (rule.id) " " small.quiet { (step.name) } }
                td.text.words { (standing(rule)) }
                td { (units::number(rule.matches)) }
            }
        }
    };
    html! {
        @if !all.is_empty() { h2 { "Rules" } (table(&["Rule", "", "Matches"], 2, rows)) }
        @if all.len() > RULES_SHOWN { p.quiet { "The metrics list the other " (all.len() - RULES_SHOWN) "." } }
    }
}

pub(super) fn partitions(status: &Status) -> Markup {
    let holders = holders(status);
    let rows = html! {
        @for source in &status.steps {
            @for partition in source.partitions.iter().take(PARTITIONS_SHOWN) {
                @let holds = holders.iter().any(|&holder| std::ptr::eq(holder, partition));
                tr {
                    td.text.name { (partition.name) " " small.quiet { (source.name) } }
                    td.text { @if holds { strong { "holds the watermark back" } } @else if partition.is_idle { "idle" } }
                    td { @if source.watermark.is_some() { (units::watermark(partition.watermark)) } }
                    td { (partition.quiet_for.map(units::roughly).unwrap_or_default()) }
                    td { (partition.lag.map(units::lag).unwrap_or_default()) }
                }
            }
            @if source.partitions.len() > PARTITIONS_SHOWN {
                tr { td.text.quiet colspan="5" { "and more of " (source.name) ", which are further ahead or idle" } }
            }
        }
    };
    table(&["Partition", "", "Watermark", "No row for", "Left to read"], 2, rows)
}

pub(super) fn checkpoints(status: &Status) -> Markup {
    let all = &status.checkpoints;
    let rows = html! {
        @for one in all.recent.iter().rev().take(CHECKPOINTS_SHOWN) {
            tr {
                td.text { (one.checkpoint) }
                td { (units::roughly(status.at - one.durable_at)) }
                td { (units::roughly(one.took)) }
                td { (units::roughly(one.held_workers)) }
                td { (units::bytes(one.bytes)) }
                td { (units::bytes(one.uploaded_bytes)) }
            }
        }
    };
    html! {
        (table(&["Number", "Age", "Took", "Held workers", "Size", "Uploaded"], 1, rows))
        p.quiet {
            "Since the start: " (units::number(all.durable)) " durable, " (units::number(all.failures)) " failed; "
            (units::counted(all.commit_failures, "failed commit")) "."
        }
    }
}

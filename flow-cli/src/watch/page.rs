//! The status page. It is drawn here and reloads itself, so it needs no script and nothing from elsewhere.

use flow_core::Timestamp;
use flow_runtime::{Phase, Status, StepKind, StepStatus};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::drawing::graph;
use super::findings::{Level, findings, holder_of, is_waiting};
use super::rates::Rate;
use crate::units;

const PARTITIONS_SHOWN: usize = 16;
const CHECKPOINTS_SHOWN: usize = 5;

pub(super) fn page(status: &Status, rates: &[Rate], has_slots: bool) -> Markup {
    let phase = match status.phase {
        Phase::Starting => "starting",
        Phase::Running => "running",
        Phase::Ended => "ended",
    };
    let cached: u64 = status.steps.iter().filter_map(|step| step.cached_bytes).sum();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content="2";
                link rel="icon" href="data:,";
                title { (status.pipeline) " · Flow" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (status.pipeline) } span.phase.(phase) { (phase) }
                    p.quiet {
                        (units::counted(status.workers as u64, if has_slots { "slot" } else { "worker" }))
                        " · " (units::bytes(cached)) " cached, of a budget of " (units::bytes(status.memory_budget as u64))
                        " · " (status.at) " · " a href="metrics" { "metrics" }
                    }
                }
                (reasons(status, has_slots))
                section.wide { (graph(status, rates)) }
                section.wide { h2 { "Steps" } (steps(status, rates)) }
                section.wide { h2 { "Partitions" } (partitions(status)) }
                section.wide { h2 { "Checkpoints" } (checkpoints(status)) }
            }
        }
    }
}

fn reasons(status: &Status, has_slots: bool) -> Markup {
    let findings = findings(status);
    html! {
        section #findings {
            h2 { "What output waits for" }
            ul {
                @for finding in &findings {
                    li.trouble[finding.level == Level::Trouble].warning[finding.level == Level::Warning] { (finding.text) }
                }
                @if findings.is_empty() { li { "Only input, and the next checkpoint, at which exactly-once sinks commit." } }
                @if has_slots { li { "This page knows only this process's slots. One elsewhere can hold watermarks back too." } }
            }
        }
    }
}

fn table(names: &[&str], text_columns: usize, rows: Markup) -> Markup {
    html! {
        table {
            thead { tr { @for (index, name) in names.iter().enumerate() { th.text[index < text_columns] { (name) } } } }
            tbody { (rows) }
        }
    }
}

fn steps(status: &Status, rates: &[Rate]) -> Markup {
    let if_any = |count: u64| if count > 0 { units::number(count) } else { String::new() };
    let row = |step: &StepStatus, rate: &Rate| {
        html! {
            tr {
                td.text { (step.name) } td.text.quiet { (step.kind.name()) }
                td { (units::number(step.rows_in)) }
                td { @if step.kind != StepKind::Sink { (units::number(step.rows_out)) } }
                td { (if_any(step.late)) } td { (if_any(step.bad)) }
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
        "Kind",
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
    table(&names, 2, html! { @for (step, rate) in status.steps.iter().zip(rates) { (row(step, rate)) } })
}

fn behind(watermark: Timestamp, now: Timestamp) -> String {
    match watermark {
        Timestamp::MIN | Timestamp::MAX => units::watermark(watermark),
        _ if watermark > now => format!("{} ahead", units::roughly(watermark - now)),
        _ => units::roughly(now - watermark),
    }
}

fn partitions(status: &Status) -> Markup {
    let waiting = (0..status.steps.len()).filter(|&step| is_waiting(&status.steps[step]));
    let holders: Vec<_> =
        waiting.filter_map(|step| holder_of(status, step)).map(|(_, partition)| partition).collect();
    let rows = html! {
        @for source in &status.steps {
            @for partition in source.partitions.iter().take(PARTITIONS_SHOWN) {
                @let holds = holders.iter().any(|&holder| std::ptr::eq(holder, partition));
                tr.holder[holds] {
                    td.text { (source.name) } td.text { (partition.name) }
                    td.text { @if holds { "holds the watermark back" } @else if partition.is_idle { "idle" } }
                    td { @if source.watermark.is_some() { (units::watermark(partition.watermark)) } }
                    td { (partition.quiet_for.map(units::roughly).unwrap_or_default()) }
                    td { (partition.lag.map(units::lag).unwrap_or_default()) }
                }
            }
            @if source.partitions.len() > PARTITIONS_SHOWN {
                tr { td.text { (source.name) } td.text.quiet colspan="5" { "and more, which are further ahead or idle" } }
            }
        }
    };
    table(&["Source", "Partition", "", "Watermark", "No row for", "Left to read"], 3, rows)
}

fn checkpoints(status: &Status) -> Markup {
    let all = &status.checkpoints;
    let rows = html! {
        @for one in all.recent.iter().rev().take(CHECKPOINTS_SHOWN) {
            tr {
                td.text { (one.checkpoint) } td { (units::roughly(status.at - one.durable_at)) }
                td { (units::roughly(one.took)) } td { (units::roughly(one.held_workers)) }
                td { (units::bytes(one.bytes)) } td { (units::bytes(one.uploaded_bytes)) }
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

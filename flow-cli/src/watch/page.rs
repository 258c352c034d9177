//! The status page. It is drawn here, and `page.js` keeps it up to date. It needs nothing from elsewhere.

use flow_runtime::{Phase, StepKind};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::drawing::graph;
use super::findings::findings;
use super::layout::Layout;
use super::tables::{behind, checkpoints, partitions, rules, steps};
use super::view::{Finding, Level, View};
use crate::units;

pub(super) fn page(view: &View<'_>, layout: Option<&Layout>) -> Markup {
    let (status, findings) = (view.status, findings(view));
    let (word, colour) = badge(view, &findings);
    let cached: u64 = status.steps.iter().filter_map(|step| step.cached_bytes).sum();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (word) " · " (status.pipeline) }
                style { (PreEscaped(include_str!("page.css"))) }
                script type="module" src="page.js" {}
            }
            body {
                main #flow {
                    header {
                        h1 { (status.pipeline) }
                        span #badge .badge.(colour) role="status" { (word) }
                    }
                    p.quiet {
                        @if let Some(others) = &view.others {
                            (units::counted(status.slots.len() as u64, "slot")) " · "
                            (others.processes + 1) (if others.processes == 0 { " process" } else { " processes" }) " · "
                        }
                        (units::counted(status.workers as u64, "worker"))
                        " · " (units::bytes(cached)) " cached, of " (units::bytes(status.memory_budget as u64))
                        " · " (status.at) " · " a href="metrics" { "metrics" }
                    }
                    (figures(view))
                    (reasons(&findings))
                    // Each section is always there, so that the others keep their places when the page is updated.
                    section #graph .wide { @if let Some(layout) = layout { (graph(view, layout)) } }
                    section #rules .wide { (rules(status)) }
                    section #steps .wide { h2 { "Steps" } (steps(view)) }
                    section #partitions .wide { h2 { "Partitions" } (partitions(status)) }
                    section #checkpoints .wide { h2 { "Checkpoints" } (checkpoints(status)) }
                }
            }
        }
    }
}

/// A word and a colour. It is green only while `/healthz` is.
fn badge(view: &View<'_>, findings: &[Finding]) -> (&'static str, &'static str) {
    match view.status.phase {
        Phase::Ended => ("ended", "bad"),
        _ if view.status.is_stopping => ("stopping", if view.illness.is_some() { "bad" } else { "doubtful" }),
        _ if view.illness.is_some() => ("unhealthy", "bad"),
        Phase::Starting => ("starting", "doubtful"),
        Phase::Running if findings.iter().any(|finding| finding.level == Level::Outage) => {
            ("held up", "doubtful")
        }
        _ => ("running", "good"),
    }
}

/// The whole job in four figures, which fit on a phone.
fn figures(View { status, rates, .. }: &View<'_>) -> Markup {
    let rate = |kind| {
        let own = status.steps.iter().zip(*rates).filter(|(step, _)| step.kind == kind);
        units::rate(own.map(|(_, rate)| rate.rows_in).sum())
    };
    let watermark =
        status.steps.iter().filter(|step| step.goes_by_event_time).filter_map(|step| step.watermark).min();
    let all = [
        ("Read", Some(rate(StepKind::Source))),
        ("Written", Some(rate(StepKind::Sink))),
        ("Watermark lag", watermark.map(|time| behind(time, status.at))),
        ("Last checkpoint", status.checkpoints.age.map(|age| format!("{} ago", units::roughly(age)))),
    ];
    html! {
        dl #figures { @for (name, value) in all { div { dt.quiet { (name) } dd { (value.as_deref().unwrap_or("none")) } } } }
    }
}

fn reasons(findings: &[Finding]) -> Markup {
    html! {
        section #findings {
            h2 { "What output waits for" }
            ul {
                @for Finding { level, text } in findings {
                    li.bad[*level == Level::Illness].doubtful[matches!(level, Level::Outage | Level::Warning)] { (text) }
                }
            }
        }
    }
}

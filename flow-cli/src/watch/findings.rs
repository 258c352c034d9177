//! Answers to "why is nothing coming out?", the most pressing first. Each cause is given once, where it arises.

use flow_core::Span;
use flow_runtime::{Phase, Status, StepKind, StepStatus};
use maud::html;

use super::event_time::{is_for_broadcast, is_waiting, waits};
use super::rates::Rate;
use super::reports::{Others, REPORT_LASTS};
use super::view::{Finding, Level, SUSPICIOUS_SILENCE, View};
use crate::units;

/// A change of leader, or a transaction, leaves a partition in doubt for a moment.
const SUSPICIOUS_DOUBT: Span = Span::seconds(5);
const FAULTY_RULES_SHOWN: usize = 5;
const SLOTS_SHOWN: usize = 10;

pub(super) fn findings(view: &View<'_>) -> Vec<Finding> {
    let status = view.status;
    let mut all = of_job(view);
    all.extend(view.others.iter().flat_map(|others| of_slots(status, others)));
    if status.phase == Phase::Running {
        for (step, rate) in status.steps.iter().zip(view.rates) {
            all.extend(bad_rows(step, rate).or_else(|| {
                held_back(step, view.others.as_ref().is_some_and(|others| !others.missing.is_empty()))
            }));
            all.extend(late_rows(step, rate).into_iter().chain(in_doubt(step)).chain(faulty_rules(step)));
        }
        all.extend(waits(status));
    }
    if all.is_empty() {
        all.push(nothing_amiss(status));
    }
    all.sort_by_key(|finding| finding.level);
    all
}

fn of_job(View { status, illness, .. }: &View<'_>) -> Vec<Finding> {
    let checkpoints = &status.checkpoints;
    let mut all = Vec::from_iter(
        illness.iter().map(|why| Level::Illness.says(html! { "The job is not healthy: " (why) "." })),
    );
    all.extend(checkpoints.troubles.iter().map(|reason| {
        Level::Outage.says(
            html! { "Exactly-once output waits, and nothing is lost, while the job tries again: " (reason) },
        )
    }));
    let busy = status.slowest_turn.map(|turn| status.at - turn).filter(|&busy| busy > SUSPICIOUS_SILENCE);
    let overdue =
        checkpoints.age.filter(|&age| age > checkpoints.interval + checkpoints.interval + SUSPICIOUS_DOUBT);
    // Each of these brings about those after it, so only the first is a cause.
    let cause = match (busy, overdue) {
        (Some(busy), _) => Some(html! {
            "A worker has been held up for " (units::roughly(busy)) ", by a step's own code, a sink or the state's disk."
        }),
        _ if !checkpoints.troubles.is_empty() => None,
        _ if checkpoints.sources_are_paused => {
            Some(html! { "Sources are paused until checkpoints and commits have caught up." })
        }
        (_, Some(age)) => Some(html! {
            "A checkpoint is overdue: the last was " (units::roughly(age)) " ago, and one is due every " (checkpoints.interval)
            ". Exactly-once output waits for it. Look at the checkpoints' storage, and at back pressure."
        }),
        _ => None,
    };
    all.extend(cause.map(|text| Level::Outage.says(text)));
    if status.is_stopping {
        all.push(
            Level::Note
                .says(html! { "The job is stopping: it takes a last checkpoint, and commits its output." }),
        );
    } else if status.phase == Phase::Starting {
        all.push(Level::Note.says(
            html! { "The job is starting: it reaches its sources and sinks, and restores its state." },
        ));
    }
    all
}

fn of_slots(status: &Status, others: &Others) -> Vec<Finding> {
    let listed = |slots: Vec<&u16>| {
        let shown: Vec<_> = slots.iter().take(SLOTS_SHOWN).map(ToString::to_string).collect();
        html! {
            (if slots.len() == 1 { "slot " } else { "slots " }) (shown.join(", "))
            @if slots.len() > SLOTS_SHOWN { " and " (slots.len() - SLOTS_SHOWN) " more" }
        }
    };
    let ill = |(slot, why): &(u16, String)| {
        Level::Outage.says(html! { "The process of slot " (slot) " is not healthy: " (why) "." })
    };
    let mut all: Vec<_> = others.illnesses.iter().take(SLOTS_SHOWN).map(ill).collect();
    if !others.missing.is_empty() {
        // A slot that has read all its input ends before the others do.
        let may_be_done = status.steps.iter().all(|step| step.kind != StepKind::Source || step.is_bounded);
        all.push((if may_be_done { Level::Note } else { Level::Outage }).says(html! {
            "No process has reported " (listed(others.missing.iter().collect())) " in the last " (REPORT_LASTS)
            ", so these figures lack a part of the job. While a slot has no process, event time stands still."
        }));
    } else if !status.slow_slots.is_empty() {
        all.push(Level::Warning.says(html! {
            "Sources wait for " (listed(status.slow_slots.iter().collect())) " to work off the rows that are on their way there. "
            "Look for a process that has just died, a slow machine, a slow sink or a hot key."
        }));
    }
    all
}

fn bad_rows(step: &StepStatus, rate: &Rate) -> Option<Finding> {
    let how_many = match step.bad {
        // The bad rows of rules are the rules' own faults, which have findings of their own.
        bad if bad == 0 || step.runs_rules => return None,
        bad if step.time.as_ref().is_some_and(is_for_broadcast) => {
            html! { "Source " code { (step.name) } " has passed over " (units::counted(bad, "change")) " that it could not read" }
        }
        bad if bad >= step.rows_in && step.rows_out == 0 => {
            html! { "Every row of " code { (step.name) } " so far has been bad" }
        }
        _ if rate.rows_in > 0.0 && rate.bad >= rate.rows_in && rate.rows_out == 0.0 => {
            html! { "Every row of " code { (step.name) } " in the last seconds has been bad" }
        }
        _ => return None,
    };

    Some(Level::Warning.says(html! { (how_many) ". Its " code { "errors" } " say why." }))
}

/// What keeps rows in a step, or from it, apart from event time.
fn held_back(step: &StepStatus, lacks_slots: bool) -> Option<Finding> {
    let (name, keys) = (html! { code { (step.name) } }, step.keys.unwrap_or(0));

    Some(match step.kind {
        StepKind::Source if step.partitions.is_empty() && !step.is_bounded && !lacks_slots => {
            Level::Warning.says(html! { "Source " (name) " has no partition to read." })
        }

        StepKind::Computation if let Some(what) = step.waits_for.as_ref().filter(|_| keys > 0 || step.rows_in > step.rows_out) => {
            Level::Note.says(html! { (name) " waits for " (what) "." })
        }
        StepKind::Computation if step.rows_in > 0 && step.rows_out == 0 && keys == 0 && !is_waiting(step) && !step.runs_rules => {
            Level::Note.says(html! { (name) " has let none of its " (units::counted(step.rows_in, "row")) " through." })
        }
        StepKind::Sink if step.has_open_output => Level::Note.says(html! {
            "Sink " (name) " has rows in a file that is still open. They show when it rolls, by its size or its age."
        }),
        _ => return None,
    })
}

fn late_rows(step: &StepStatus, rate: &Rate) -> Option<Finding> {
    let level = if rate.late > 0.0 { Level::Warning } else { Level::Note };
    (step.late > 0 && step.drops_late_rows).then(|| {
        level.says(html! {
            code { (step.name) } " has dropped " (units::counted(step.late, "late row")) " since the job began. "
            "To keep such rows, read its " code { "late" } " output, or let its source be further out of order."
        })
    })
}

fn in_doubt(source: &StepStatus) -> Option<Finding> {
    let doubts = source.partitions.iter().filter_map(|partition| Some((partition.in_doubt_for?, partition)));
    let doubts: Vec<_> = doubts.filter(|(span, _)| *span > SUSPICIOUS_DOUBT).collect();
    let (longest, partition) = doubts.iter().max_by_key(|(span, _)| *span)?;
    // In a backlog, partitions wait their turn while others are read.
    let is_reading = source.partitions.iter().any(|other| other.quiet_for.is_none());
    (!is_reading).then(|| {
        Level::Outage.says(html! {
            "Source " code { (source.name) } " has had nothing from " code { (partition.name) }
            @if doubts.len() > 1 { " and " (doubts.len() - 1) " more" }
            " for " (units::roughly(*longest)) ", and is not known to be caught up: it is out of reach, or waits behind an "
            "open transaction. Event time does not take that for silence."
        })
    })
}

fn faulty_rules(step: &StepStatus) -> Vec<Finding> {
    let faulty = step.rules.iter().filter_map(|rule| Some((&rule.id, rule.fault.as_ref()?)));
    let finding = |(id, fault)| {
        Level::Warning.says(html! { "Rule " code { (id) } " of " code { (step.name) } ": " (fault) })
    };
    let none = step.runs_rules && !step.rules.iter().any(|rule| rule.is_in_force);
    let none = none.then(|| Level::Warning.says(html! { code { (step.name) } " has no rule in force." }));
    faulty.take(FAULTY_RULES_SHOWN).map(finding).chain(none).collect()
}

fn nothing_amiss(status: &Status) -> Finding {
    let has_read = status.steps.iter().any(|step| step.kind == StepKind::Source && step.rows_in > 0);
    Level::Note.says(html! {
        @if has_read {
            "Nothing holds output up. Exactly-once sinks commit at each checkpoint, every " (status.checkpoints.interval) "."
        } @else {
            "Input: no source has had a row since the job started."
        }
    })
}

//! The graph of steps as SVG, in columns from sources to sinks.

use flow_runtime::{Status, StepKind, StepStatus};
use maud::{Markup, html};

use super::rates::Rate;
use crate::units;

const WIDTH: usize = 216;
const HEIGHT: usize = 92;
const COLUMN: usize = WIDTH + 72;
const ROW: usize = HEIGHT + 20;
const LONGEST_NAME: usize = 22;

pub(super) fn graph(status: &Status, rates: &[Rate]) -> Markup {
    let places = places(&status.steps);
    let width = places.iter().map(|(x, _)| x + WIDTH + 2).max().unwrap_or(0);
    let height = places.iter().map(|(_, y)| y + HEIGHT + 2).max().unwrap_or(0);
    html! {
        svg width=(width) height=(height) viewBox={ "-1 -1 " (width) " " (height) } role="img" aria-label="The steps" {
            @for (step, &to) in status.steps.iter().zip(&places) {
                @for input in &step.inputs { (edge(places[input.step], to, input.output.as_deref())) }
            }
            @for ((step, rate), &place) in status.steps.iter().zip(rates).zip(&places) { (node(step, rate, place)) }
        }
    }
}

/// Each step is a column after the last of its inputs, and as near to their rows as there is room.
fn places(steps: &[StepStatus]) -> Vec<(usize, usize)> {
    let mut columns = vec![0; steps.len()];
    // Steps that share a name can make a circle, so this does not go on until nothing changes.
    for _ in steps {
        for (index, step) in steps.iter().enumerate() {
            columns[index] =
                step.inputs.iter().map(|input| columns[input.step] + 1).max().unwrap_or(0).min(steps.len());
        }
    }
    let (mut order, mut rows, mut taken) = (Vec::from_iter(0..steps.len()), vec![0; steps.len()], Vec::new());
    order.sort_by_key(|&index| columns[index]);
    for index in order {
        let (inputs, column) = (&steps[index].inputs, columns[index]);
        let mut row = inputs.iter().map(|input| rows[input.step]).min().unwrap_or(0);
        while taken.contains(&(column, row)) {
            row += 1;
        }
        rows[index] = row;
        taken.push((column, row));
    }
    columns.into_iter().zip(rows).map(|(column, row)| (column * COLUMN, row * ROW)).collect()
}

fn edge(from: (usize, usize), to: (usize, usize), output: Option<&str>) -> Markup {
    let ((x1, y1), (x2, y2)) = ((from.0 + WIDTH, from.1 + HEIGHT / 2), (to.0, to.1 + HEIGHT / 2));
    let (bend, middle) = (x2.saturating_sub(COLUMN - WIDTH), x2.saturating_sub((COLUMN - WIDTH) / 2));
    html! {
        path.edge.side[output.is_some()] d=(format!("M{x1} {y1}H{bend}C{middle} {y1} {middle} {y2} {x2} {y2}")) {}
        path.arrow d=(format!("M{x2} {y2}l-7 -4v8z")) {}
        @if let Some(output) = output { text.label x=(x2.saturating_sub(8)) y=(y2 + 16) { (shortened(output, 10)) } }
    }
}

fn node(step: &StepStatus, rate: &Rate, (x, y): (usize, usize)) -> Markup {
    let rates = match step.kind {
        StepKind::Source => format!("read {}", units::rate(rate.rows_in)),
        StepKind::Computation => {
            format!("in {} · out {}", units::rate(rate.rows_in), units::rate(rate.rows_out))
        }
        StepKind::Sink => format!("wrote {}", units::rate(rate.rows_in)),
    };
    html! {
        g.step.(step.kind.name()) transform=(format!("translate({x} {y})")) {
            title { (step.name) }
            rect width=(WIDTH) height=(HEIGHT) rx="8" {}
            text.kind x="12" y="19" { (step.kind.name()) }
            text.name x="12" y="39" { (shortened(&step.name, LONGEST_NAME)) }
            text x="12" y="60" { (rates) }
            @if let Some(watermark) = step.watermark {
                text.quiet x="12" y="79" { (units::watermark(watermark)) }
            }
        }
    }
}

fn shortened(name: &str, longest: usize) -> String {
    if name.chars().count() > longest {
        name.chars().take(longest - 1).chain(['…']).collect()
    } else {
        name.to_owned()
    }
}

//! The graph of steps as SVG.

use flow_runtime::{StepKind, StepStatus};
use maud::{Markup, html};

use super::layout::{HEIGHT, Layout, Place, Route};
use super::rates::Rate;
use super::view::View;
use crate::units;

/// A drawing shrinks to fit the page until its letters would be too small, and then scrolls.
const SMALLEST_SCALE: f64 = 0.7;

pub(super) fn graph(view: &View<'_>, Layout { size: (width, height), boxes, edges }: &Layout) -> Markup {
    let style = format!("max-width: {width:.0}px; min-width: {:.0}px", width * SMALLEST_SCALE);
    html! {
        svg viewBox=(format!("0 0 {width:.0} {height:.0}")) style=(style) role="img" aria-label="The steps" {
            marker #arrow viewBox="0 -4 7 8" refX="7" markerWidth="5" markerHeight="5" orient="auto" {
                path.arrow d="M0 -4L7 0L0 4z" {}
            }
            @for route in edges { (edge(route)) }
            @for ((step, rate), place) in view.status.steps.iter().zip(view.rates).zip(boxes) { (node(step, rate, place)) }
        }
    }
}

fn edge(Route { points, label }: &Route) -> Markup {
    let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.0},{y:.0}")).collect();
    html! {
        polyline.edge.side[label.is_some()] points=(points.join(" ")) marker-end="url(#arrow)" {}
        @if let Some((output, (x, y))) = label { text.label x=(x.round()) y=(y.round() + 4.0) { (output) } }
    }
}

fn node(step: &StepStatus, rate: &Rate, Place { name, corner: (x, y), width }: &Place) -> Markup {
    let rates = match step.kind {
        StepKind::Source => format!("read {}", units::rate(rate.rows_in)),
        StepKind::Sink => format!("wrote {}", units::rate(rate.rows_in)),
        _ => format!("{} → {}", units::rate(rate.rows_in), units::rate(rate.rows_out)),
    };
    html! {
        g.step.(step.kind.name()) transform=(format!("translate({x:.0} {y:.0})")) {
            title { (step.kind.name()) " " (step.name) }
            rect width=(width.round()) height=(HEIGHT) rx="6" {}
            text.name x="10" y="16" { (name) }
            text.quiet x="10" y="31" { (rates) }
        }
    }
}

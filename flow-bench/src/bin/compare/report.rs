//! The results as a Markdown table and as a chart.

use crate::engine::Engine;
use crate::results::Outcome;

pub(crate) fn table(outcomes: &[Outcome]) -> String {
    let mut text = "| Workload | Engine | Thousand events/s | CPU s | Peak RSS MiB | Checkpoints | Flow ÷ this |\n|---|---|--:|--:|--:|--:|--:|\n".to_owned();
    let lead = |one: &Outcome| {
        let flow =
            outcomes.iter().find(|other| other.workload == one.workload && other.engine == Engine::Flow)?;
        (one.engine != Engine::Flow).then(|| flow.events_a_second / one.events_a_second)
    };
    for outcome @ Outcome { workload, engine, events_a_second, cpu_seconds, peak_mib, checkpoints, .. } in
        outcomes
    {
        text += &format!(
            "| {workload} | {engine} | {:.0} | {cpu_seconds:.1} | {peak_mib:.0} | {} | {} |\n",
            events_a_second / 1e3,
            checkpoints.map(|count| count.to_string()).unwrap_or_default(),
            lead(outcome).map(|lead| format!("{lead:.2}")).unwrap_or_default()
        );
    }
    for engine in [Engine::FlinkRocksdb, Engine::FlinkHeap] {
        let queries = outcomes.iter().filter(|one| one.engine == engine && one.is_nexmark);
        let leads: Vec<f64> = queries.filter_map(lead).collect();
        if let Some(least) = leads.iter().copied().reduce(f64::min) {
            let mean = (leads.iter().map(|lead| lead.ln()).sum::<f64>() / leads.len() as f64).exp();
            let count = leads.len();
            text += &format!(
                "\nFlow ÷ {engine} on {count} of Nexmark's queries: geometric mean {mean:.2}, least {least:.2}\n"
            );
        }
    }
    text
}

/// A labelled bar for each outcome, on one scale from zero.
pub(crate) fn chart(outcomes: &[Outcome]) -> String {
    const LEFT: f64 = 190.0;
    const LONGEST: f64 = 470.0;
    let most = outcomes.iter().map(|outcome| outcome.events_a_second).fold(0.0, f64::max);
    let (mut shapes, mut y) =
        (r#"<text x="10" y="22" font-weight="bold">Million events a second</text>"#.to_owned(), 28);
    for group in outcomes.chunk_by(|a, b| a.workload == b.workload) {
        y += 10;
        shapes += &format!(r#"<text x="10" y="{}" font-weight="bold">{}</text>"#, y + 11, group[0].workload);
        for Outcome { engine, events_a_second, .. } in group {
            let (width, baseline) = (events_a_second / most * LONGEST, y + 11);
            let colour = match engine {
                Engine::Flow | Engine::FlowSql | Engine::FlowTyped => "#1f6feb",
                Engine::FlinkRocksdb | Engine::FlinkHeap => "#d97706",
                Engine::Limit => "#9ca3af",
            };
            shapes += &format!(
                "\n<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{}</text>\
                 <rect x=\"{LEFT}\" y=\"{y}\" width=\"{width:.0}\" height=\"13\" fill=\"{colour}\"/>\
                 <text x=\"{:.0}\" y=\"{baseline}\">{:.2}</text>",
                LEFT - 6.0,
                engine,
                LEFT + width + 6.0,
                events_a_second / 1e6
            );
            y += 16;
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{shapes}\n</svg>\n",
        y + 10
    )
}

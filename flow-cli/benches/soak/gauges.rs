//! What is watched, whether it trends upward, and its chart.

use std::fmt::Write;
use std::ops::Range;

/// Each with the growth that is taken for noise, on top of a tenth.
///
/// Memory is without code, since the kernel may drop pages of that at any time, which would hide a leak.
pub(crate) const GAUGES: [(&str, f64); 6] = [
    ("Resident data, MiB", 0.0),
    ("Descriptors", 5.0),
    ("Threads", 3.0),
    ("Disk, MiB", 2.0),
    ("Objects in the store", 10.0),
    ("Manifest, KiB", 0.5),
];

pub(crate) struct Sample {
    pub(crate) seconds: f64,
    /// The most resident memory that the process has had so far, code included.
    pub(crate) peak_mib: f64,
    pub(crate) values: [f64; GAUGES.len()],
}

/// One gauge's medians in the first and the last third of a stretch, and its peak in all the run.
pub(crate) struct Trend {
    pub(crate) name: &'static str,
    pub(crate) early: f64,
    pub(crate) late: f64,
    pub(crate) peak: f64,
    pub(crate) is_upward: bool,
}

pub(crate) fn trends(samples: &[Sample], stretch: &Range<f64>) -> Vec<Trend> {
    let within: Vec<_> = samples.iter().filter(|sample| stretch.contains(&sample.seconds)).collect();
    let trend = |(index, (name, noise)): (usize, (&'static str, f64))| {
        let median = |part: &[&Sample]| {
            let mut values: Vec<_> = part.iter().map(|sample| sample.values[index]).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        let (early, late) = (median(&within[..within.len() / 3]), median(&within[within.len() * 2 / 3..]));
        let peak = samples.iter().map(|sample| sample.values[index]).fold(0.0, f64::max);
        Trend { name, early, late, peak, is_upward: late > early * 1.1 + noise }
    };
    GAUGES.into_iter().enumerate().map(trend).collect()
}

/// One panel for each gauge, as SVG. The `stretch` that is judged is shaded.
pub(crate) fn chart(samples: &[Sample], stretch: &Range<f64>) -> Result<String, std::fmt::Error> {
    const WIDTH: f64 = 360.0;
    const HEIGHT: f64 = 90.0;
    let end = samples.last().map_or(1.0, |last| last.seconds);
    let mut svg = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 430" font-family="sans-serif" font-size="12">
<rect width="840" height="430" fill="#fff"/>
"##.to_owned();
    for (index, Trend { name, peak, .. }) in trends(samples, stretch).into_iter().enumerate() {
        let (x, y) =
            (|seconds: f64| seconds / end * WIDTH, |value: f64| HEIGHT - value / peak.max(1.0) * HEIGHT);
        let points = samples
            .iter()
            .step_by(samples.len() / 360 + 1)
            .map(|sample| format!("{:.0},{:.0}", x(sample.seconds), y(sample.values[index])));
        writeln!(
            svg,
            r##"<g transform="translate({} {})"><text y="-8" font-weight="bold">{name}</text>
<rect x="{:.0}" width="{:.0}" height="{HEIGHT}" fill="#eef3f8"/><path d="M0 0V{HEIGHT}H{WIDTH}" fill="none" stroke="#888"/>
<g text-anchor="end"><text x="-4" y="8">{peak:.0}</text><text x="-4" y="{HEIGHT}">0</text><text x="{WIDTH}" y="104">{:.0} minutes</text></g>
<polyline fill="none" stroke="#1f63a8" points="{}"/></g>"##,
            45 + index % 2 * 420,
            30 + index / 2 * 140,
            x(stretch.start),
            x(stretch.end - stretch.start),
            end / 60.0,
            points.collect::<Vec<_>>().join(" "),
        )?;
    }
    Ok(svg + "</svg>\n")
}

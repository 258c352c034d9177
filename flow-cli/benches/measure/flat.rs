//! Costs that should not grow. Each figure is the best of three runs.

use flow_core::Fallible;

fn report(what: &str, rows: u64, line: impl Fn(u64) -> (u64, u64), computation: &str) -> Fallible {
    let folder =
        crate::files::input(rows, |index| format!(r#"{{"n":{},"at":{}}}"#, line(index).0, line(index).1))?;
    let best = (0..3).try_fold(f64::MAX, |best, _| {
        crate::files::run(&folder, "n: int64", computation, "").map(|cost| best.min(cost.seconds))
    })?;
    println!("{what}, {rows} rows: {:.0} ns a row", best * 1e9 / rows as f64);
    Ok(())
}

pub(crate) fn measure() -> Fallible {
    for slides in [1, 60] {
        let window = format!(
            "from: in, key: n, window: {{ sliding: {slides}s, every: 1s }}, select: [n, count(*) AS c]"
        );
        report(
            &format!("a window of {slides} slides, 100 keys"),
            12_000_000,
            |index| (index % 100, index / 100),
            &window,
        )?;
    }
    for rows in [250_000, 1_000_000] {
        let join = "from: { l: in, r: in }, join: { left: l, right: r, on: l.n = r.n, between: [1d, 1d], kind: left }, select: l.n";
        report("a join that buffers all rows under one key", rows, |index| (0, index), join)?;
    }
    for rows in [1_000_000, 4_000_000] {
        let steps = "[{ name: a, where: n = 0 }, { name: b, where: n = 3 }]";
        report(
            "a pattern that keeps matching",
            rows,
            |index| (index % 5, index),
            &format!("from: in, pattern: {{ within: 1s, steps: {steps} }}, select: a.n"),
        )?;
    }
    for run in [1000, 1_000_000] {
        let b = "{ name: b, follow: next, times: { min: 1 }, repeat: consecutive, where: 'n = 1 AND coalesce(sum(b.n), 0) >= 0' }";
        let pattern = format!(
            "from: in, pattern: {{ steps: [{{ name: a, where: n = 0 }}, {b}, {{ name: c, follow: next, where: n = 2 }}] }}, select: a.n"
        );
        let kind = |index: u64| {
            if index.is_multiple_of(run) { 0 } else { 1 + u64::from((index + 1).is_multiple_of(run)) }
        };
        report(&format!("a pattern with runs of {run}"), 2_000_000, |index| (kind(index), index), &pattern)?;
    }
    Ok(())
}

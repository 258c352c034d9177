//! What rules cost beside the same pattern in the document.

use flow_core::Fallible;
use flow_testkit::{Random, Scratch};
use serde_json::{Value as Json, json};

use crate::probes::cost_of;

const PAYMENTS: u64 = 4_000_000;

/// Those of the comparison's workload `fraud`: about 4% are small, and one in fifty is on a stolen card.
fn payment(id: u64) -> String {
    let mut random = Random::new(id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (card, small, large) = match random.number(0..=49) {
        0 => (500_000 + id as i64 / 300 + random.number(0..=2999), 70, 20),
        _ => (random.number(0..=707_000).pow(2) / 1_000_000, 3, 3),
    };
    let cents = match random.number(0..=99) {
        percent if percent < small => random.number(1..=99),
        percent if percent < small + large => random.number(50_001..=250_000),
        _ => random.number(100..=20_099),
    };
    format!(r#"{{"id":{id},"card":"{card:016}","cents":{cents},"at":{}}}"#, 1_700_000_000_000 + id)
}

/// Three small payments and, right after them, one above `cents`.
fn rule(cents: i64, seconds: i64) -> Json {
    let steps = json!([
        { "name": "probe", "where": "cents < 100", "times": 3 },
        { "name": "cashout", "where": format!("cents > {cents}"), "follow": "next" },
    ]);
    json!({
        "pattern": { "within": format!("{seconds}s"), "after_match": "skip_past_last_event", "steps": steps },
        "select": ["card", "list(probe.id) AS probes", "cashout.cents AS cents"],
    })
}

/// From two to six small payments, so only a fifth of them can share their partial matches.
fn of_five_shapes(index: i64) -> Json {
    let mut rule = rule(50_000 + 2000 * index, 600);
    rule["pattern"]["steps"][0]["times"] = (2 + index % 5).into();
    rule
}

fn write_job(folder: &Scratch, name: &str, rules: Option<Vec<Json>>) -> Fallible {
    let schema = json!({ "id": "int64", "card": "string", "cents": "int64", "at": "timestamp" });
    let time = json!({ "column": "at", "out_of_order": "5s" });
    let mut sources =
        json!({ "payments": { "file": { "path": "../in.jsonl" }, "schema": schema, "time": time } });
    let mut alerts = rule(50_000, 600);
    if let Some(rules) = rules {
        let change = |(id, rule)| {
            format!("{}\n", json!({ "id": format!("r{id}"), "rule": rule, "at": "2020-01-01T00:00:00Z" }))
        };
        folder.write(
            format!("{name}/rules.jsonl"),
            String::from_iter(rules.into_iter().enumerate().map(change)),
        )?;
        let schema = json!({ "id": "string", "rule": "json", "at": "timestamp" });
        sources["changes"] =
            json!({ "file": { "path": "rules.jsonl" }, "schema": schema, "time": { "column": "at" } });
        alerts = json!({ "rules": { "from": "changes" } });
    }
    (alerts["from"], alerts["key"]) = ("payments".into(), "card".into());
    let sinks = json!({ "out": { "from": "alerts", "file": { "path": "out" } } });
    let document = json!({ "sources": sources, "computations": { "alerts": alerts }, "sinks": sinks });
    Ok(folder.write(format!("{name}/job.yaml"), document.to_string())?)
}

pub(crate) fn measure() -> Fallible {
    let folder = crate::files::input(PAYMENTS, payment)?;
    let hundred = |rule: &dyn Fn(i64) -> Json| Some((0..100).map(rule).collect());
    let jobs = [
        ("the pattern in the document", None),
        ("the same as one rule", Some(vec![rule(50_000, 600)])),
        ("100 rules that differ in their last condition", hundred(&|index| rule(50_000 + 2000 * index, 600))),
        (
            "100 rules that also differ in `within`",
            hundred(&|index| rule(50_000 + 2000 * index, 600 - index)),
        ),
        ("100 rules of 5 shapes", hundred(&of_five_shapes)),
    ];
    let mut best = [(f64::MAX, 0.0, 0, 0); 5];
    for round in 0..3 {
        for (index, (_, rules)) in jobs.iter().enumerate() {
            let name = format!("{round}-{index}");
            write_job(&folder, &name, rules.clone())?;
            let mut run = crate::flow_run(&folder, "--workers 2 --checkpoint-every 1s");
            run.current_dir(folder.path(&name));
            let cost = cost_of([run])?;
            if cost.seconds < best[index].0 {
                let alerts = folder.committed(format!("{name}/out"))?.messages().len();
                best[index] = (cost.seconds, cost.cpu_seconds, cost.peak_mib, alerts);
            }
        }
    }
    println!("{PAYMENTS} payments, best of three:");
    for ((what, _), (seconds, cpu_seconds, peak_mib, alerts)) in jobs.iter().zip(best) {
        let times = seconds / best[1].0;
        println!(
            "{what}: {seconds:.2} s, {times:.2} times one rule; {cpu_seconds:.2} s of CPU, {peak_mib} MiB, {alerts} alerts"
        );
    }
    Ok(())
}

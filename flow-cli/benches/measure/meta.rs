//! The Meta connector's rate, and its memory for a short and a long topic.

use std::process::Command;

use flow_core::Fallible;
use flow_meta_connector::{Configuration, MetaConnector, ObjectClass};
use flow_testkit::{KafkaBroker, Scratch, Topic, TopicRecord};
use serde_json::{Value as Json, json};

use crate::probes::{cost_of, cpu_seconds, seconds};

const RECORDS: u32 = 500_000;

fn identity(n: u32) -> TopicRecord {
    let record = json!({
        "id": format!("u{n:07}"), "name": "A. Person", "email": format!("u{n:07}@example.com"), "age": 20 + n % 50,
        "roles": ["reader", "writer"], "address": { "city": "Lisbon", "zip": "1000-001" },
        "at": "2026-01-31T09:30:00Z", "version": "1.4", "notes": "n".repeat(820),
    });
    TopicRecord::new(0, record.to_string())
}

fn configuration(topic: &Topic, records: u32) -> Json {
    let text = json!({ "type": "string" });
    let properties = json!({
        "id": text, "name": text, "email": text, "notes": text, "age": { "type": "integer", "minimum": 0 },
        "roles": { "type": "array", "items": text }, "address": { "type": "object", "required": ["city"] },
    });
    json!({
        "bootstrapServers": topic.brokers(), "consumerNameOfTopic": topic.name(), "consumerGroupId": "measure",
        "messageSchema": { "type": "object", "required": ["id", "name", "email"], "properties": properties },
        "uniqueAttribute": "id", "dateField": "at", "versionRules": [{ "field": "version", "min": "1.2" }],
        "consumerMaxRecords": records,
    })
}

pub(crate) fn measure() -> Fallible {
    let broker = KafkaBroker::start(0)?;
    let topic = broker.topic(1, &[])?;
    topic.write((0..RECORDS).map(identity))?;
    let connector =
        MetaConnector::new(serde_json::from_value::<Configuration>(configuration(&topic, RECORDS))?)?;
    for _ in 0..3 {
        let (started, cpu, mut valid) = (seconds(), cpu_seconds("self"), 0);
        connector.execute_query(&ObjectClass::account(), None, |object| {
            valid += u32::from(object.is_valid());
            Ok(true)
        })?;
        println!(
            "{valid} valid records of {} bytes to a handler: {:.0} a second, {:.0} for each second of processor time",
            identity(0).text().len(),
            f64::from(valid) / (seconds() - started),
            f64::from(valid) / (cpu_seconds("self") - cpu)
        );
    }
    for records in [RECORDS / 10, RECORDS] {
        let (folder, mut query) = (Scratch::new()?, Command::new(env!("CARGO_BIN_EXE_flow")));
        folder.write("meta.json", configuration(&topic, records).to_string())?;
        query.args(["meta", "query"]).arg(folder.path("meta.json"));
        println!("flow meta query of {records} records: peak RSS {} MiB", cost_of([query])?.peak_mib);
    }

    let started = seconds();
    connector.lookup("u0000007")?.ok_or("it was not found")?;
    println!("the first lookup among {RECORDS} identities: {:.1} s", seconds() - started);
    let started = seconds();
    (0..100).try_for_each(|n| connector.lookup(&format!("u{:07}", n * 4999)).map(drop))?;
    println!("each later one: {:.0} ms", (seconds() - started) * 10.0);

    let short = broker.topic(1, &[])?;
    short.write((0..RECORDS / 10).map(identity))?;
    for (topic, records) in [(short, RECORDS / 10), (topic, RECORDS)] {
        let (folder, mut list) = (Scratch::new()?, Command::new(env!("CARGO_BIN_EXE_flow")));
        folder.write("meta.json", configuration(&topic, records).to_string())?;
        list.args(["meta", "list"]).arg(folder.path("meta.json"));
        println!("flow meta list of {records} identities: peak RSS {} MiB", cost_of([list])?.peak_mib);
    }
    Ok(())
}

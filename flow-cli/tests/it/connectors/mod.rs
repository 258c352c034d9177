//! The connectors of a real job, from documents and scripts, on real servers.

mod backfill;
mod browse;
mod debezium;
mod interop;
mod postgres;
mod registry;
mod store;
mod webhook;

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{Finished, Process, Scratch, Topic};

use crate::job::flow;

/// Runs `text`, which is a script if it has a `;`, and else a document.
fn job(folder: &Scratch, text: &str, options: &str) -> Fallible<Command> {
    let file = if text.contains(';') { "job.sql" } else { "job.yaml" };
    folder.write(file, text)?;
    Ok(flow(folder, &format!("run {file} {options}")))
}

/// Runs it as a new job, to its end.
fn run(folder: &Scratch, text: &str) -> Fallible<Finished> {
    Process::run(&mut job(folder, text, "--fresh --workers 1")?)
}

/// The lines that it prints.
#[track_caller]
fn printed(folder: &Scratch, text: &str) -> Fallible<Vec<String>> {
    Ok(run(folder, text)?.assert(0, &[]).stdout.lines().map(str::to_owned).collect())
}

/// A document that copies rows of `schema`.
fn copy(schema: &str, source: &str, sink: &str) -> String {
    format!(
        "sources: {{ rows: {{ {source}, schema: {{ {schema} }} }} }}\nsinks: {{ out: {{ from: rows, {sink} }} }}"
    )
}

fn kafka(topic: &Topic, more: &str) -> String {
    format!("kafka: {{ brokers: '{}', topic: {}, {more} }}", topic.brokers(), topic.name())
}

/// The options of a script's table that reads `topic` to its end.
fn kafka_table(topic: &Topic) -> String {
    format!(
        "'connector' = 'kafka', 'topic' = '{}', 'properties.bootstrap.servers' = '{}',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'",
        topic.name(),
        topic.brokers()
    )
}

/// Lines of JSON, each with one of these ids and the `n` that is its last digit.
fn numbers(ids: std::ops::Range<i64>) -> Vec<String> {
    ids.map(|id| format!("{{\"id\":{id},\"n\":{}}}", id % 10)).collect()
}

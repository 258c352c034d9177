//! YAML snippets, each tried as what it is a part of.

use std::collections::BTreeSet;

use flow_core::Fallible;
use flow_runtime::{Location, Pipeline};
use flow_testkit::{Case, Document, PipelineHarness, Process, Scratch, Syntax, TestSource, quick_options};
use serde_json::{Value as Json, json};

use super::Page;

/// Has the streams that the manual's computations read.
fn host() -> Json {
    let source =
        |schema: Json| json!({ "file": { "path": "in" }, "schema": schema, "time": { "column": "at" } });
    json!({ "sources": {
        "bids": source(json!({ "auction": "int64", "at": "timestamp" })),
        "hits": source(json!({ "hit_id": "string", "at": "timestamp" })),
        "actions": source(json!({ "hit_id": "string", "kind": "string", "at": "timestamp" })),
        "payments": source(json!({ "id": "int64", "card": "string", "amount": "double", "at": "timestamp" })),
    }})
}

fn whole_document(snippet: Json) -> Json {
    let mut document = host();
    if snippet["sources"].is_object() {
        return snippet;
    } else if snippet["schema"].is_object() {
        document["sources"]["new"] = json!({ "file": { "path": "in" }, "schema": snippet["schema"] });
    } else if snippet["file"]["roll"].is_object() {
        document["sinks"]["new"] = json!({ "from": "bids", "file": snippet["file"] });
    } else if snippet["file"].is_object() {
        document["sources"]["bids"]["file"] = snippet["file"].clone();
    } else if snippet["properties"].is_object() {
        let kafka = json!({ "brokers": "127.0.0.1:1", "topic": "out", "properties": snippet["properties"] });
        document["sinks"]["new"] = json!({ "from": "bids", "kafka": kafka });
    } else {
        document["computations"] = snippet;
    }
    document
}

fn run_cases(cases: &Json) -> Fallible {
    let folder = Scratch::new()?;
    for example in ["card-totals.yaml", "devices.yaml", "fraud.yaml"] {
        folder.write(example, std::fs::read(crate::pipeline(example))?)?;
    }
    folder.write("cases.json", cases.to_string())?;
    assert_ne!(Case::run_all(folder.path("cases.json"), &flow_cli::connectors(), PipelineHarness::new)?, 0);
    Ok(())
}

/// It passes the check of its connectors, and runs with stand-ins for them.
fn run_document(document: &Json) -> Fallible {
    Document::parse(&document.to_string(), Syntax::Json)?.compile(&flow_cli::connectors())?;
    let sources = document["sources"].as_object().into_iter().flatten();
    let given: Json = sources.map(|(name, _)| (name.clone(), json!([]))).collect();
    run_cases(&json!([{ "name": "no rows", "pipeline": document, "given": given, "expect": given }]))
}

/// The command gets as far as looking for its document.
fn run_deployment(deployment: &Json) -> Fallible {
    let command: Vec<String> =
        serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["command"].clone())?;
    Process::run(Scratch::new()?.command(env!("CARGO_BIN_EXE_example-flow"), "").args(&command[1..]))?
        .assert(2, &["cannot read", &command[2]]);
    Ok(())
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("flow_")).collect()
}

fn all_metrics() -> Fallible<String> {
    let flow = Pipeline::new("job");
    flow.source("in", TestSource::new([1]));
    Ok(flow.start(quick_options(Location::in_memory()))?.monitor().metrics())
}

#[test]
fn every_snippet_works() -> Fallible {
    for page in Page::all()?.iter().filter(|page| !page.is_recipe()) {
        for text in page.snippets("yaml") {
            let snippet: Json =
                Document::parse(&text, Syntax::Yaml)?.variable("KAFKA_PASSWORD", "secret").read()?;
            let outcome = if snippet.is_array() {
                run_cases(&snippet)
            } else if snippet["apiVersion"].is_string() {
                run_deployment(&snippet)
            } else if snippet["groups"].is_array() {
                all_metrics().map(|all| assert!(metrics_in(&text).is_subset(&metrics_in(&all)), "{text}"))
            } else {
                run_document(&whole_document(snippet))
            };
            outcome.map_err(|fault| format!("{}: {fault}\n{text}", page.path.display()))?;
        }
    }
    Ok(())
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_there_are() -> Fallible {
    let page = Page::read("docs/operations.md")?.text;
    let table: Vec<_> = page.lines().filter(|line| line.starts_with("| `flow_")).collect();
    assert_eq!(metrics_in(&table.join("\n")), metrics_in(&all_metrics()?));
    Ok(())
}

//! Topics whose schemas are in a real registry.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, RegistryServer, Scratch, TopicRecord, wait_until};
use serde_json::json;

use super::{copy, job, kafka, kafka_table, printed, run};

fn record(name: &str, fields: serde_json::Value) -> String {
    json!({ "type": "record", "name": name, "namespace": "shop", "fields": fields }).to_string()
}

fn framed(id: u32, body: &[u8]) -> TopicRecord {
    TopicRecord::new(0, [&[0][..], &id.to_be_bytes(), body].concat())
}

#[test]
fn one_topic_has_several_schemas_with_references_and_defaults() -> Fallible {
    let (registry, topic, folder) =
        (RegistryServer::shared()?, KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    registry.register(
        "money",
        &json!({ "schema": record("Money", json!([{ "name": "cents", "type": "long" }])) }),
    )?;
    let first =
        record("Payment", json!([{ "name": "id", "type": "int" }, { "name": "dropped", "type": "string" }]));
    let second = record(
        "Payment",
        json!([{ "name": "price", "type": "shop.Money" }, { "name": "id", "type": "long" }]),
    );
    let references = json!([{ "name": "shop.Money", "subject": "money", "version": 1 }]);
    let first = registry.register("first", &json!({ "schema": first }))?;
    let second = registry.register("second", &json!({ "schema": second, "references": references }))?;
    topic.write([framed(first, b"\x02\x02x"), framed(second, b"\x0e\x04"), framed(first, b"\x06\x00")])?;

    let table = |columns: &str, more: &str| {
        format!(
            "CREATE TABLE t ({columns}) WITH ({}, 'format' = 'avro-confluent', 'avro-confluent.url' = '{}' {more}); SELECT * FROM t;",
            kafka_table(&topic),
            registry.url()
        )
    };
    assert_eq!(
        printed(&folder, &table("id BIGINT, price ROW<cents BIGINT>", ""))?,
        ["+I[1, null]", "+I[2, (7)]", "+I[3, null]"]
    );
    let fields = json!([{ "name": "number", "type": "long", "aliases": ["id"] }, { "name": "note", "type": "string", "default": "none" }]);
    let reader = format!(", 'avro-confluent.schema' = '{}'", record("Payment", fields));
    assert_eq!(printed(&folder, &table("number BIGINT, note STRING", &reader))?[1], "+I[2, none]");

    topic.write([framed(999_999, b"")])?;
    run(&folder, &table("id BIGINT", ""))?.assert(1, &["999999", "offset 3"]);
    Ok(())
}

#[test]
fn a_sink_whose_schema_is_not_compatible_is_refused_before_any_row() -> Fallible {
    let (registry, topic, folder) =
        (RegistryServer::shared()?, KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    let subject = format!("{}-value", topic.name());
    folder.write("in.jsonl", r#"{"id": 1}"#)?;
    let write = |schema: &str, more: &str| {
        let sink =
            kafka(&topic, &format!("format: {{ avro_confluent: {{ url: '{}', {more} }} }}", registry.url()));
        run(&folder, &copy(schema, "file: { path: in.jsonl }", &sink))
    };
    write("id: int64", "register: false")?.assert(2, &[&subject]);
    write("id: int64", "")?.assert(0, &[]);
    assert_eq!(
        registry.request("PUT", &format!("/config/{subject}"), r#"{"compatibility": "BACKWARD"}"#)?.0,
        200
    );
    write("id: string", "")?.assert(2, &[&subject, "not compatible"]);
    write("id: int64, note: string", "")?.assert(0, &[]);
    write("id: int32", "use_latest: true")?.assert(0, &[]);
    assert_eq!(topic.read()?.len(), 3);
    assert_eq!(registry.request("GET", &format!("/subjects/{subject}/versions"), "")?.1, "[1,2]");
    Ok(())
}

#[test]
fn while_the_registry_is_down_a_new_schema_waits_and_the_job_can_be_stopped() -> Fallible {
    let (mut registry, topic, folder) =
        (RegistryServer::start()?, KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    let id = registry
        .register("any", &json!({ "schema": record("P", json!([{ "name": "id", "type": "long" }])) }))?;
    topic.write([framed(id, b"\x02"), framed(id, b"\x04")])?;
    let source =
        kafka(&topic, &format!("stop: end, format: {{ avro_confluent: {{ url: '{}' }} }}", registry.url()));
    let document = copy("id: int64", &source, "file: { path: out }")
        .replace("sinks: {", "sinks: { bad: { from: rows.errors, file: { path: bad } },");
    registry.kill();
    let start = || {
        let waiting = Process::start(&mut job(&folder, &document, "--checkpoint-every 50ms")?)?;
        wait_until("it waits", || Ok(waiting.stderr()?.contains("waiting for schema"))).map(|()| waiting)
    };
    start()?.terminate()?.assert(0, &[]);
    let waiting = start()?;
    registry.restart()?;
    waiting.wait()?.assert(0, &[]);
    folder.committed("out")?.assert_values([r#"{"id":1}"#, r#"{"id":2}"#].map(str::to_owned));
    folder.committed("bad")?.assert_empty();
    Ok(())
}

#[test]
fn protobuf_is_written_with_its_imports_as_references() -> Fallible {
    let (registry, topic, folder) =
        (RegistryServer::shared()?, KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    folder.write("price.proto", "syntax = \"proto3\"; package shop; message Price { int64 cents = 1; }")?;
    folder.write(
        "order.proto",
        "syntax = \"proto3\"; package shop; import \"price.proto\"; message Other { bool a = 1; } message Order { Price price = 1; }",
    )?;
    let row = r#"{"price":{"cents":7}}"#;
    folder.write("in.jsonl", row)?;
    let on = |more: &str, own: &str| {
        kafka(
            &topic,
            &format!("{more} format: {{ protobuf_confluent: {{ url: '{}', {own} }} }}", registry.url()),
        )
    };
    let schema = "price: struct<cents int64>";
    run(
        &folder,
        &copy(schema, "file: { path: in.jsonl }", &on("", "file: order.proto, message: shop.Order")),
    )?
    .assert(0, &[]);
    assert_eq!(printed(&folder, &copy(schema, &on("stop: end,", ""), "stdout: {}"))?, [row]);
    Ok(())
}

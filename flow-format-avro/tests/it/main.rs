//! Messages and container files. The tests of `flow-cli` compare them with those of other programs.

use std::sync::Arc;

use flow_core::{Fallible, Row, Schema};
use flow_format::{Decoder, Encoder, Limits, RowMapping};
use flow_format_avro::{AvroCodec, AvroDecoder, AvroEncoder, AvroFiles, AvroSchema};
use flow_testkit::{assert_mentions, check_container, for_seeds};

fn record(fields: &str) -> Fallible<AvroSchema> {
    Ok(AvroSchema::parse(&format!(r#"{{"type": "record", "name": "r", "fields": [{fields}]}}"#))?)
}

fn decode(writer: &AvroSchema, columns: &[(&str, &str)], message: &[u8]) -> Fallible<String> {
    let mapping = RowMapping::rows(Schema::parse(columns.iter().copied())?);
    Ok(AvroDecoder::new(writer, mapping)?.decode(message)?.to_string())
}

#[test]
fn files_give_back_every_type_and_survive_damage() {
    for_seeds(40, |random| {
        let codec = random.pick(&[AvroCodec::None, AvroCodec::Deflate, AvroCodec::Snappy, AvroCodec::Zstd]);
        check_container(&AvroFiles::new().codec(codec), random)
    });
}

#[test]
fn fields_are_found_by_name_and_numbers_are_widened() -> Fallible {
    let writer = record(
        r#"{"name": "skipped", "type": {"type": "map", "values": "string"}}, {"name": "n", "type": "int"},
        {"name": "kind", "type": {"type": "enum", "name": "k", "symbols": ["A", "B"]}}"#,
    )?;
    let columns = [("kind", "string"), ("n", "double"), ("absent", "date")];
    assert_eq!(
        decode(&writer, &columns, b"\x02\x02a\x02b\x00\x0e\x02")?,
        r#"{"kind":"B","n":7.0,"absent":null}"#
    );
    Ok(())
}

#[test]
fn a_union_is_read_as_whichever_branch_it_has() -> Fallible {
    let writer = record(
        r#"{"name": "u", "type": ["null", "long", "string", {"type": "record", "name": "card", "fields": [{"name": "last", "type": "int"}]}]}"#,
    )?;
    for (message, json) in
        [(&b"\x00"[..], "null"), (b"\x02\x0e", "7"), (b"\x04\x02a", "\"a\""), (b"\x06\x02", r#"{"last":1}"#)]
    {
        assert_eq!(decode(&writer, &[("u", "json")], message)?, format!(r#"{{"u":{json}}}"#));
    }
    assert_mentions(decode(&writer, &[("u", "int64")], b"\x04\x02a").unwrap_err(), &["`u` is int64"]);
    Ok(())
}

#[test]
fn a_message_that_claims_too_much_is_refused_at_once() -> Fallible {
    let nulls = record(r#"{"name": "a", "type": {"type": "array", "items": "null"}}"#)?;
    assert!(decode(&nulls, &[("a", "list<int32>")], b"\xfe\xff\xff\xff\xff\xff\xff\x7f\x00").is_err());
    let chain = record(r#"{"name": "next", "type": ["null", "r"]}"#)?;
    assert_mentions(decode(&chain, &[("next", "json")], &[2; 100_000]).unwrap_err(), &["nested deeper"]);
    assert!(decode(&chain, &[("next", "json")], b"\x00left over").is_err());
    Ok(())
}

#[test]
fn a_given_schema_must_hold_the_columns() -> Fallible {
    let schema =
        record(r#"{"name": "id", "type": "long"}, {"name": "note", "type": "string", "default": "none"}"#)?;
    let encoder = |columns: Schema| AvroEncoder::new(&schema, RowMapping::rows(columns));
    let columns = Schema::parse([("id", "int32")])?;
    let mut message = Vec::new();
    encoder(columns)?.encode(&Row::of_values(columns, [7.into()]), &mut message)?;
    assert_eq!(message, b"\x0e\x08none");
    assert_mentions(
        encoder(columns)?.encode(&Row::nulls(columns), &mut message).unwrap_err(),
        &["`id`", "null"],
    );
    for (column, mention) in [(("id", "double"), "does not hold"), (("ids", "int64"), "`id`")] {
        assert_mentions(encoder(Schema::parse([column])?).unwrap_err(), &[mention]);
    }
    Ok(())
}

#[test]
fn another_kind_of_file_is_named() -> Fallible {
    use flow_format::ContainerFormat;
    let outcome = AvroFiles::new().read(
        Arc::new(b"id,name\n".to_vec()),
        Schema::parse([("id", "int64")])?,
        Limits::default(),
        0,
    );
    assert_mentions(outcome.err().ok_or("it was read")?, &["Avro container"]);
    Ok(())
}

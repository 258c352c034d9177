//! Protobuf messages as rows.

use flow_core::{Fallible, Row, Schema};
use flow_format::{Decoder, Encoder, ProtoRows, Unframed};
use flow_testkit::{Scratch, assert_mentions};

const SHOP: &str = r#"syntax = "proto3"; package shop.v1;
import "google/protobuf/any.proto"; import "common/money.proto";
message Order { int64 id = 1; google.protobuf.Any extra = 2; map<string, int32> counts = 3; common.Money price = 4; }
message Refund { int64 id = 1; }"#;
const MONEY: &str = r#"syntax = "proto2"; package common;
message Money { required int64 cents = 1; optional string currency = 2 [default = "EUR"]; optional string note = 3; }"#;

fn load(message: &str, columns: &[(&str, &str)]) -> Fallible<ProtoRows> {
    let folder = Scratch::new()?;
    folder.write("protos/shop/v1/shop.proto", SHOP)?;
    folder.write("protos/common/money.proto", MONEY)?;
    Ok(ProtoRows::load(
        &folder.path("protos/shop/v1/shop.proto"),
        message,
        Schema::parse(columns.iter().copied())?,
    )?)
}

#[test]
fn a_frame_of_another_message_type_is_a_bad_row() -> Fallible {
    let (order, refund) = (b"\0\0\0\0\x01\0\x08\x07", b"\0\0\0\0\x01\x02\x02\x08\x07");
    for (message, own, other) in
        [("shop.v1.Order", &order[..], &refund[..]), ("shop.v1.Refund", refund, order)]
    {
        let mut decoder = Unframed::protobuf(load(message, &[("id", "int64")])?);
        assert_eq!(decoder.decode(own)?.get::<i64>("id")?, 7);
        assert_mentions(decoder.decode(other).unwrap_err(), &["message type at index"]);
    }
    Ok(())
}

#[test]
fn a_field_that_is_no_column_is_not_looked_into() -> Fallible {
    let mut decoder = load("shop.v1.Order", &[("id", "int64")])?;
    assert_eq!(decoder.decode(b"\x08\x07\x12\x07\x0a\x05a/b.C")?.get::<i64>("id")?, 7);
    Ok(())
}

#[test]
fn defaults_and_required_fields_count_at_any_depth() -> Fallible {
    let mut money = load("common.Money", &[("cents", "int64"), ("currency", "string"), ("note", "string")])?;
    assert_eq!(money.decode(b"\x08\x07")?.to_string(), r#"{"cents":7,"currency":"EUR","note":null}"#);
    assert_mentions(money.decode(b"").unwrap_err(), &["common.Money.cents"]);
    let mut order = load("shop.v1.Order", &[("price", "json")])?;
    assert_eq!(order.decode(b"\x22\x02\x08\x07")?.to_string(), r#"{"price":{"cents":7,"currency":"EUR"}}"#);
    assert_mentions(order.decode(b"\x22\0").unwrap_err(), &["common.Money.cents"]);
    Ok(())
}

#[test]
fn a_map_comes_in_the_order_of_its_keys() -> Fallible {
    let mut order = load("shop.v1.Order", &[("counts", "json")])?;
    let message: Vec<u8> = (b'a'..=b'f').rev().flat_map(|key| [0x1a, 5, 0x0a, 1, key, 0x10, 1]).collect();
    assert_eq!(order.decode(&message)?.to_string(), r#"{"counts":{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}}"#);
    Ok(())
}

#[test]
fn a_sinks_columns_are_checked_against_its_fields() -> Fallible {
    let refusal =
        |columns| Fallible::Ok(load("common.Money", columns)?.for_writing().err().ok_or("it was accepted")?);
    assert_mentions(refusal(&[("cents", "double")])?, &["`cents` is double"]);
    assert_mentions(refusal(&[("note", "string")])?, &["required", "cents"]);
    let nulls = Row::nulls(Schema::parse([("cents", "int64")])?);
    let outcome = load("common.Money", &[("cents", "int64")])?.for_writing()?.encode(&nulls, &mut Vec::new());
    assert_mentions(outcome.unwrap_err(), &["required"]);
    Ok(())
}

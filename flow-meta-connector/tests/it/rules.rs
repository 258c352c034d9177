//! The edges of dates, versions and UIDs, without a broker.

use flow_core::Fallible;
use flow_meta_connector::{Configuration, ErrorCode, Validator, VersionRule};
use serde_json::json;

use crate::NOW;

fn usual() -> Configuration {
    Configuration::new("unused", "in", "g", json!({}), "id")
}

/// Each case is the JSON of the field `x`.
#[track_caller]
fn assert_sorts(configuration: Configuration, valid: &[&str], code: ErrorCode, invalid: &[&str]) -> Fallible {
    let validator = Validator::new(configuration.rules())?;
    for (value, expected) in
        valid.iter().map(|value| (value, None)).chain(invalid.iter().map(|value| (value, Some(code))))
    {
        let outcome =
            validator.check(Some(format!(r#"{{"id": "u", "x": {value}}}"#).as_bytes()), NOW.parse()?);
        assert_eq!(outcome.err().map(|rejection| rejection.code()), expected, "{value}");
    }
    Ok(())
}

#[test]
fn a_date_may_lie_on_either_bound_and_no_further() -> Fallible {
    let dated = || usual().date_field("x").date_max_age_sec(60);
    let valid = [r#""2026-01-31T11:59:00Z""#, r#""2026-01-31T13:05:00+01:00""#];
    let invalid = [
        r#""2026-01-31T11:58:59.999Z""#,
        r#""2026-01-31T12:05:00.001Z""#,
        r#""2026-01-31T12:00:00""#,
        "null",
        "1769860800",
    ];
    assert_sorts(dated(), &valid, ErrorCode::Date, &invalid)?;
    assert_sorts(dated().date_format("%d.%m.%Y %H:%M"), &[r#""31.01.2026 12:00""#], ErrorCode::Date, &valid)?;
    assert_sorts(dated().date_format("%s"), &["1769860800"], ErrorCode::Date, &["1769860800000"])
}

#[test]
fn versions_compare_by_segment_even_when_they_are_numbers() -> Fallible {
    let ranged = usual().version_rule(VersionRule::new("x").min("1.9").max("2"));
    assert_sorts(
        ranged,
        &["1.10", r#""1.9""#, "2", r#""2.0.0""#],
        ErrorCode::Version,
        &["1.1", r#""2.0.1""#, r#""v2""#, "null", "[2]"],
    )?;
    let listed = usual().version_rule(VersionRule::new("/x/0").allowed(["1", "beta"]));
    assert_sorts(listed, &["[1.0]", r#"["beta"]"#], ErrorCode::Version, &["[1.1]", r#"["Beta"]"#, "[]"])
}

#[test]
fn a_uid_is_text_or_an_exact_integer() -> Fallible {
    let by_x = Configuration::new("unused", "in", "g", json!({}), "x");
    assert_sorts(
        by_x,
        &["0", r#""a""#],
        ErrorCode::Mapping,
        &["1.5", "123456789012345678901234", r#""""#, "true", "[1]", "null"],
    )
}

#[test]
fn an_error_message_stays_small_whatever_the_record() -> Fallible {
    let schema = json!({ "additionalProperties": { "items": { "type": "string" } } });
    let validator = Validator::new(Configuration::new("unused", "in", "g", schema, "id").rules())?;
    let record = json!({ "k".repeat(5000): vec![1; 2000] }).to_string();
    let rejection = validator.check(Some(record.as_bytes()), NOW.parse()?).err().ok_or("it passed")?;
    assert!(
        json!(rejection.violations()).to_string().len() < 200_000
            && rejection.to_string().ends_with("and 1750 more")
    );
    let nested = "[".repeat(100_000);
    assert_eq!(
        validator.check(Some(nested.as_bytes()), NOW.parse()?).err().map(|rejection| rejection.code()),
        Some(ErrorCode::MalformedJson)
    );
    Ok(())
}

#[test]
fn a_dotted_name_has_at_most_1024_bytes() -> Fallible {
    let nested = |length: usize| json!([{ "n".repeat(length - "x.".len()): 1 }]).to_string();
    assert_sorts(usual(), &[&nested(1024)], ErrorCode::Mapping, &[&nested(1025)])
}

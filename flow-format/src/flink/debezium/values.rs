//! Debezium's spellings of decimals and times in JSON. With a schema they are exact. Without one, a column's type stands for that of
//! the database, and what could be read in two ways is refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::{Decimal, Fallible, Type, Value};
use serde::Deserialize;

use super::changes::Decimals;
use crate::logical::{Logical, Unfit, convert};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// A type in Kafka Connect's `schema`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConnectType {
    #[serde(rename = "type")]
    base: String,
    name: String,
    field: String,

    parameters: std::collections::BTreeMap<String, String>,
    pub(super) fields: Vec<Self>,
    pub(super) items: Option<Box<Self>>,
}

impl ConnectType {
    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|field| field.field == name)
    }

    fn logical(&self) -> Logical {
        let number = |name: &str| self.parameters.get(name)?.parse::<i32>().ok();
        match number("scale") {
            Some(scale) if self.name.ends_with(".Decimal") => Logical::Decimal {
                precision: number("connect.decimal.precision").unwrap_or(38).unsigned_abs(),
                scale,
            },
            _ => Logical::of_connect(&self.name),
        }
    }

    /// Its fields as columns.
    pub(super) fn columns(&self) -> Fallible<flow_core::Schema> {
        let column = |field: &Self| Ok(flow_core::Column::new(&field.field, field.kind()?));
        Ok(flow_core::Schema::new(self.fields.iter().map(column).collect::<Fallible<Vec<_>>>()?)?)
    }

    fn kind(&self) -> Fallible<Type> {
        Ok(match (self.logical().kind(), self.base.as_str(), &self.items) {
            (Some(kind), ..) => kind,
            _ if self.name.ends_with(".VariableScaleDecimal") => Type::Decimal { precision: 38, scale: 10 },
            (_, "struct", _) => Type::Struct(self.columns()?),
            (_, "array", Some(item)) => Type::List(Box::new(item.kind()?)),
            (_, scalar, _) => scalar.parse().unwrap_or(Type::Json),
        })
    }
}

/// What the values of one column have shown so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    pub(super) decimals: Option<Decimals>,
    /// Whether a decimal has been read with its column's scale.
    pub(super) has_assumed_scale: bool,
    time_digits: Option<u8>,
}

/// A decimal of PostgreSQL's that has no fixed scale.
#[derive(Deserialize)]
struct VariableScale {
    scale: i32,
    value: String,
}

pub(super) fn is_special(kind: &Type) -> bool {
    matches!(kind, Type::Decimal { .. } | Type::Date | Type::Time | Type::Interval)
        || kind.fraction_digits().is_some()
}

/// None if the value is not in one of Debezium's own spellings. `is_from_debezium` is false for an envelope that another program,
/// such as Flink, has written.
pub(super) fn read(
    json: &str,
    kind: &Type,
    declared: Option<&ConnectType>,
    evidence: &mut Evidence,
    is_from_debezium: bool,
) -> Option<Result<Value, Unfit>> {
    let text = || serde_json::from_str::<String>(json).ok();
    let of_base64 = |text: &str, scale, kind| {
        let bytes = BASE64_STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty())?;
        Some(Logical::Decimal { precision: 38, scale }.read_bytes(&bytes, false, kind))
    };
    let is_number =
        matches!(kind, Type::Decimal { .. } | Type::Double | Type::Float) || kind.integer_range().is_some();
    if json.starts_with('{') && is_number {
        let VariableScale { scale, value } = serde_json::from_str(json).ok()?;
        return of_base64(&value, scale, kind);
    }
    let count = json.parse::<i64>().ok();
    match (declared.map(ConnectType::logical), kind) {
        (Some(Logical::Decimal { scale, .. }), _) => of_base64(&text()?, scale, kind),
        (Some(Logical::Json), Type::Json) => Some(Logical::Json.read_bytes(text()?.as_bytes(), true, kind)),
        (Some(logical), _) if logical != Logical::Plain && count.is_some() => {
            Some(logical.read_integer(count?, kind))
        }
        (None, Type::Decimal { scale, .. }) => {
            let text = text()?;
            let decoded = of_base64(&text, (*scale).into(), kind);
            let spelling = match (decoded.is_some(), text.parse::<Decimal>().is_ok()) {
                (true, false) => Some(*evidence.decimals.get_or_insert(Decimals::Base64)),
                (false, true) => Some(*evidence.decimals.get_or_insert(Decimals::Text)),
                (true, true) if is_from_debezium => evidence.decimals,
                _ => Some(Decimals::Text),
            };
            evidence.has_assumed_scale |= spelling == Some(Decimals::Base64);
            match spelling {
                Some(Decimals::Text) => None,
                Some(Decimals::Base64) => decoded,
                None => Some(Err(Unfit::new(
                    json,
                    kind,
                    ", which may be digits or base64; set the format's `decimals` to text or base64",
                ))),
            }
        }
        (_, Type::Date) => Some(Logical::Date.read_integer(count?, kind)),
        (_, Type::Interval) => Some(Logical::Duration(6).read_integer(count?, kind)),
        (_, Type::Time) => Some(time_of_day(count?, kind, evidence)),
        _ => Some(match count {
            Some(count) => instant(count, kind.fraction_digits()?, kind),
            None => Ok(convert(
                text().filter(|text| text.contains('T') && kind.fraction_digits().is_some())?.into(),
                kind,
            )
            .ok()?),
        }),
    }
}

fn time_of_day(count: i64, kind: &Type, evidence: &mut Evidence) -> Result<Value, Unfit> {
    let digits = match count {
        0 => 6,
        _ if count >= MILLIS_PER_DAY * 1000 => *evidence.time_digits.insert(9),
        _ if count >= MILLIS_PER_DAY => *evidence.time_digits.get_or_insert(6),
        _ => evidence.time_digits.ok_or_else(|| {
            let advice = ", which may count milliseconds or microseconds; have Debezium include the schema, or read it as a number";
            Unfit::new(count, kind, advice)
        })?,
    };
    Logical::Time(digits).read_integer(count, kind)
}

/// Debezium takes the unit from the digits of the database's column. A count that this column's digits would put outside the
/// calendar, or into the first months of 1970, has the unit that puts it between 1970 and 2286.
fn instant(count: i64, column_digits: u8, kind: &Type) -> Result<Value, Unfit> {
    let declared = column_digits.max(1).next_multiple_of(3);
    let by_size = match count.unsigned_abs().checked_ilog10() {
        None | Some(..10) => declared,
        Some(10..13) => 3,
        Some(13..16) => 6,
        Some(_) => 9,
    };
    let read = |digits| Logical::Local(digits).read_integer(count, kind);
    read(declared.min(by_size)).or_else(|_| read(by_size))
}

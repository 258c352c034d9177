//! `CAST`.

mod flink;

use std::sync::Arc;

use flow_core::{Decimal, NanoTimestamp, Row, Span, Time, Timestamp, Type, Value};
use flow_format::engine::ValueReader;

pub use flink::flink_text;

use crate::arithmetic::{is_number, wide};
use crate::calendar::{has_date, is_instant, of_local, to_local};
use crate::error::{EvalError, Failure, Outcome};
use crate::settings::Settings;
use crate::syntax::Length;

/// A conversion from one type to another that is possible.
pub struct Cast {
    pub from: Type,
    pub to: Type,
    length: Option<Length>,
    or_null: bool,
    /// Of a list's items, a map's keys and values, or a struct's fields.
    parts: Vec<Self>,
    reader: ValueReader,
    settings: Arc<Settings>,
}

impl PartialEq for Cast {
    fn eq(&self, other: &Self) -> bool {
        (&self.from, &self.to, self.length, self.or_null)
            == (&other.from, &other.to, other.length, other.or_null)
    }
}

impl Cast {
    /// None if no value of `from` could be converted.
    pub(crate) fn new(from: &Type, to: &Type, settings: &Arc<Settings>) -> Option<Self> {
        let part = |(from, to): (&Type, &Type)| Self::new(from, to, settings);
        let parts = match (from, to) {
            (Type::List(from), Type::List(to)) => vec![part((from, to))?],
            (Type::Map(from_key, from), Type::Map(to_key, to)) => {
                vec![part((from_key, to_key))?, part((from, to))?]
            }
            (Type::Struct(from), Type::Struct(to)) if from.len() == to.len() => from
                .columns()
                .iter()
                .zip(to.columns())
                .map(|(from, to)| part((from.kind(), to.kind())))
                .collect::<Option<_>>()?,
            _ => is_possible(from, to, settings.is_flink()).then(Vec::new)?,
        };
        let reader = ValueReader::new(to);
        Some(Self {
            from: from.clone(),
            to: to.clone(),
            length: None,
            or_null: false,
            parts,
            reader,
            settings: settings.clone(),
        })
    }

    pub(crate) fn with(self, length: Option<Length>, or_null: bool) -> Self {
        Self { length, or_null, ..self }
    }

    pub(crate) fn describe(&self, value: &str) -> String {
        let length = match self.length {
            Some(Length::Exactly(length)) => format!(" of {length}"),
            Some(Length::AtMost(length)) => format!(" up to {length}"),
            Some(Length::Digits(digits)) => format!("({digits})"),
            None => String::new(),
        };
        format!("{}cast({value} AS {}{length})", if self.or_null { "try_" } else { "" }, self.to)
    }

    pub(crate) fn apply(&self, value: &Value) -> Outcome {
        if let (&Value::Int64(whole), &Type::Decimal { precision, scale }) = (value, &self.to)
            && let Some(number) = Decimal::from(whole).rescale(scale).filter(|number| number.fits(precision))
        {
            return Ok(Value::Decimal(number));
        }
        match self.convert(value).and_then(|converted| self.cut(converted)) {
            Err(_) if self.or_null => Ok(Value::Null),
            outcome => outcome,
        }
    }

    #[cold]
    fn refuse(&self, value: &Value) -> EvalError {
        Failure::Cast { value: serde_json::to_string(value).unwrap_or_default(), to: self.to.clone() }.into()
    }

    fn convert(&self, value: &Value) -> Outcome {
        let Self { to, parts, settings, .. } = self;
        let converted = match (value, to) {
            _ if value.is_null() || self.from == *to => Some(value.clone()),
            (Value::List(items), Type::List(_)) => {
                Some(Value::List(items.iter().map(|item| parts[0].convert(item)).collect::<Outcome<_>>()?))
            }
            (Value::Map(entries), Type::Map(..)) => {
                let entries =
                    entries.iter().map(|(key, value)| Ok((parts[0].convert(key)?, parts[1].convert(value)?)));
                Some(entries.collect::<Outcome<Vec<_>>>()?)
                    .filter(|all| all.iter().all(|(key, _)| !key.is_null()))
                    .map(Value::map)
            }
            (Value::Struct(fields), Type::Struct(schema)) => {
                let values = fields.values().iter().zip(parts).map(|(field, part)| part.convert(field));
                let row = Row::of_values(*schema, values.collect::<Outcome<Vec<_>>>()?);
                row.check_required().is_ok().then(|| row.into())
            }
            (Value::Bytes(bytes), Type::String) if settings.is_flink() => {
                Some(String::from_utf8_lossy(bytes).into_owned().into())
            }
            (Value::Bytes(bytes), Type::String) => str::from_utf8(bytes).ok().map(Into::into),
            (_, Type::String) => {
                let text = if settings.is_flink() {
                    flink_text(value, &self.from, &settings.zone)
                } else {
                    value.to_string()
                };
                Some(settings.room_for(text.len()).map(|()| text.into())?)
            }
            (Value::String(text), Type::Json) => self.reader.json(text),
            (Value::Json(json), _) => self.reader.json(json),
            (_, Type::Json) => serde_json::to_string(value).ok().map(|json| Value::Json(json.into())),
            (Value::String(text), Type::Bytes) => Some(text.as_bytes().into()),
            (Value::String(text), &Type::Decimal { scale, .. })
                if text.trim().parse::<f64>().is_ok_and(f64::is_finite) =>
            {
                return self.decimal(Decimal::parse_rounded(text.trim(), scale), value);
            }
            (Value::String(text), _) if settings.is_flink() => flink::read(text, to, &settings.zone),
            (Value::String(text), _) => self.reader.text(text),
            _ if is_instant(&self.from) && is_instant(to) => {
                value.as_instant().map(|time| Value::instant(time, to))
            }
            _ if has_date(to) || *to == Type::Time => match wide(value) {
                Some(millis) => millis
                    .try_into()
                    .ok()
                    .map(|millis| Value::instant(Timestamp::from_millis(millis).into(), to)),
                None => to_local(value, &settings.zone).map(|local| of_local(local, to, &settings.zone)),
            },
            _ => return self.number(value),
        };
        converted.ok_or_else(|| self.refuse(value))
    }

    /// Whatever counts as a number, to a number.
    fn number(&self, value: &Value) -> Outcome {
        let whole = match *value {
            Value::Double(number) => return self.of_floating(number, value),
            Value::Float(number) => return self.of_floating(number.into(), value),
            Value::Decimal(number) => match self.to {
                Type::Double => return Ok(number.to_f64().into()),
                Type::Float => return Ok(number.to_string().parse::<f32>().ok().into()),
                Type::Boolean => return Ok((number.units() != 0).into()),
                Type::Decimal { .. } => return self.decimal(Some(number), value),
                _ => number.units() / 10_i128.pow(number.scale().into()),
            },
            Value::Boolean(flag) => flag.into(),
            Value::Interval(span) => span.as_millis().into(),
            Value::Months(months) => months.into(),
            _ => wide(value)
                .or(value.as_instant().map(|time| NanoTimestamp::floor(time).as_millis().into()))
                .unwrap_or(0),
        };
        match self.to {
            Type::Double => Ok((whole as f64).into()),
            Type::Float => Ok((whole as f32).into()),
            Type::Boolean => Ok((whole != 0).into()),
            Type::Decimal { .. } => self.decimal(Decimal::new(whole, 0), value),
            Type::Interval => {
                whole.try_into().map(|millis| Span::millis(millis).into()).map_err(|_| self.refuse(value))
            }
            Type::Months => whole.try_into().map(Value::Months).map_err(|_| self.refuse(value)),
            _ => self.in_range(self.settings.integer(whole, &self.to, || value.to_string()), value),
        }
    }

    fn of_floating(&self, number: f64, value: &Value) -> Outcome {
        match self.to {
            Type::Double => Ok(number.into()),
            Type::Float
                if !self.settings.is_flink() && number.is_finite() && (number as f32).is_infinite() =>
            {
                Err(self.refuse(value))
            }
            Type::Float => Ok((number as f32).into()),
            Type::Boolean => Ok((number != 0.0).into()),
            // A document goes by a float's shortest text, and Flink by that of the double that equals it.
            Type::Decimal { scale, .. } if number.is_finite() => {
                let text = if self.settings.is_flink() { format!("{number:e}") } else { value.to_string() };
                self.decimal(Decimal::parse_rounded(&text, scale), value)
            }
            Type::Decimal { .. } => Err(self.refuse(value)),
            // Java stops at the ends of an int or a long, and only then wraps around.
            Type::Int64 if self.settings.ignores_overflow => Ok((number as i64).into()),
            _ if self.settings.ignores_overflow => {
                self.settings.integer((number as i32).into(), &self.to, String::new)
            }
            _ => {
                let whole = if number.is_finite() { number as i128 } else { i128::MAX };
                self.in_range(self.settings.integer(whole, &self.to, || value.to_string()), value)
            }
        }
    }

    fn decimal(&self, number: Option<Decimal>, value: &Value) -> Outcome {
        self.in_range(self.settings.decimal(number, &self.to, || value.to_string()), value)
    }

    /// In a document, a number that does not fit is a bad cast like any other.
    fn in_range(&self, outcome: Outcome, value: &Value) -> Outcome {
        outcome.map_err(|overflow| if self.settings.is_flink() { overflow } else { self.refuse(value) })
    }

    fn cut(&self, value: Value) -> Outcome {
        let (most, least) = match (self.length, &value) {
            (Some(Length::Exactly(length)), _) => (length, length),
            (Some(Length::AtMost(length)), _) => (length, 0),
            (Some(Length::Digits(digits)), Value::Time(time)) => {
                return Ok(Time::from_nanos(
                    time.as_nanos() - time.as_nanos() % 10_i64.pow(9 - u32::from(digits)),
                )
                .into());
            }
            _ => return Ok(value),
        };
        self.settings.room_for(least)?;
        Ok(match value {
            Value::String(text) => {
                let filling = least.saturating_sub(text.chars().count());
                Value::String(text.chars().take(most).chain(std::iter::repeat_n(' ', filling)).collect())
            }
            Value::Bytes(bytes) => {
                let mut bytes = bytes.into_vec();
                bytes.resize(bytes.len().clamp(least, most), 0);
                Value::Bytes(bytes.into())
            }
            other => other,
        })
    }
}

fn is_possible(from: &Type, to: &Type, is_flink: bool) -> bool {
    let is_nested = |kind: &Type| matches!(kind, Type::List(_) | Type::Map(..) | Type::Struct(_));
    let is_counted =
        |kind: &Type| matches!(kind, Type::Interval | Type::Months) || (is_instant(kind) && !is_flink);
    let is_integer = |kind: &Type| kind.integer_range().is_some();
    let is_scalar = |kind: &Type| is_number(kind) || *kind == Type::Boolean;
    match (from, to) {
        (_, Type::String | Type::Json) | (Type::Json, _) => true,
        (Type::String, Type::Interval | Type::Months) => !is_flink,
        (Type::String, _) => !is_nested(to),
        (Type::Date, Type::Time) | (Type::Time, Type::Date) => false,
        _ if has_date(from) || *from == Type::Time => {
            has_date(to) || *to == Type::Time || (is_counted(from) && is_integer(to))
        }
        _ => {
            from == to
                || (is_scalar(from) && is_scalar(to))
                || (is_integer(from) && is_counted(to))
                || (is_counted(from) && is_integer(to))
        }
    }
}

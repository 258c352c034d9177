//! Values to text and back, as Flink's casts have them.

use flow_core::{DateTime, Type, Value, Zone};

use crate::calendar::{ExcessDays, of_local, parse_sql, to_local};

/// What `CAST(value AS STRING)` gives in a script.
pub fn flink_text(value: &Value, kind: &Type, zone: &Zone) -> String {
    let join = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(", ");
    match (value, kind) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Boolean(flag), _) => flag.to_string().to_uppercase(),
        (Value::Double(number), _) => java_number(*number, format!("{number:?}"), format!("{number:e}")),
        (Value::Float(number), _) => {
            java_number((*number).into(), format!("{number:?}"), format!("{number:e}"))
        }
        (Value::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        (Value::Time(time), _) if time.as_nanos() % 1_000_000_000 != 0 => {
            value.to_string().trim_end_matches('0').to_owned()
        }
        (Value::Months(months), _) => {
            format!("{}{}-{:02}", sign(*months < 0), months.abs() / 12, months.abs() % 12)
        }
        (Value::Interval(span), _) => {
            let millis = span.as_millis().unsigned_abs();
            let clock = format!(
                "{:02}:{:02}:{:02}",
                millis / 3_600_000 % 24,
                millis / 60_000 % 60,
                millis / 1000 % 60
            );
            format!("{}{} {clock}.{:03}", sign(span.as_millis() < 0), millis / 86_400_000, millis % 1000)
        }
        (Value::List(items), Type::List(item)) => {
            format!("[{}]", join(&mut items.iter().map(|value| flink_text(value, item, zone))))
        }
        (Value::Map(entries), Type::Map(key_type, value_type)) => {
            let entry = |(key, value): &(Value, Value)| {
                format!("{}={}", flink_text(key, key_type, zone), flink_text(value, value_type, zone))
            };
            format!("{{{}}}", join(&mut entries.iter().map(entry)))
        }
        (Value::Struct(fields), _) => {
            let fields = fields.values().iter().zip(fields.schema().columns());
            format!("({})", join(&mut fields.map(|(value, field)| flink_text(value, field.kind(), zone))))
        }
        _ => match kind.fraction_digits().zip(to_local(value, zone).and_then(DateTime::to_civil)) {
            Some((digits, civil)) => format!("{} {:.*}", civil.date(), digits.into(), civil.time()),
            None => value.to_string(),
        },
    }
}

fn sign(is_negative: bool) -> &'static str {
    if is_negative { "-" } else { "+" }
}

/// Java writes an exponent from ten million up, and below a thousandth.
fn java_number(number: f64, plain: String, scientific: String) -> String {
    match scientific.split_once('e') {
        None => plain.replace("inf", "Infinity"),
        Some(_) if number == 0.0 || (1e-3..1e7).contains(&number.abs()) => plain,
        Some((digits, exponent)) => {
            format!("{digits}{}E{exponent}", if digits.contains('.') { "" } else { ".0" })
        }
    }
}

/// What `CAST(text AS kind)` gives in a script, but for decimals and bytes.
pub(super) fn read(text: &str, kind: &Type, zone: &Zone) -> Option<Value> {
    let bare = text.trim();
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    // Java takes a number's type after it, and only its own names for what is not finite.
    let floating = || {
        let digits = bare.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(bare);
        let is_named = ["NaN", "Infinity"].contains(&bare.trim_start_matches(['+', '-']));
        (is_named || digits.ends_with(|last: char| last.is_ascii_digit() || last == '.')).then_some(digits)
    };
    match kind {
        Type::Boolean if is_any(["t", "true", "y", "yes", "1"]) => Some(true.into()),
        Type::Boolean => is_any(["f", "false", "n", "no", "0"]).then(|| false.into()),
        Type::Double => floating()?.parse::<f64>().ok().map(Into::into),
        Type::Float => floating()?.parse::<f32>().ok().map(Into::into),
        Type::Time => bare.parse().ok().map(Value::Time),
        Type::Date => {
            // A month or a day that is left out is the first.
            let mut fields = bare.split(' ').next()?.splitn(3, '-').map(|digits| digits.parse::<i16>().ok());
            let [year, month, day] = [(); 3].map(|()| fields.next().unwrap_or(Some(1)));
            let date = ExcessDays::Refused.date(
                year.filter(|year| *year > 0)?,
                month?.try_into().ok()?,
                day?.try_into().ok()?,
            )?;
            Some(DateTime::from_civil(date.into()).date().into())
        }
        _ if kind.fraction_digits().is_some() => {
            Some(of_local(parse_sql(text, ExcessDays::Cut)?, kind, zone))
        }
        _ => {
            let (whole, fraction) = bare.split_once('.').unwrap_or((bare, ""));
            let whole = if ["", "-", "+"].contains(&whole) && !fraction.is_empty() { "0" } else { whole };
            Value::integer(
                whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit.is_ascii_digit()))?,
                kind,
            )
        }
    }
}

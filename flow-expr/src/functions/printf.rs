//! `printf`, by the rules of Java's `Formatter`.

use std::sync::{Arc, LazyLock};

use flow_core::{Decimal, Fallible, Type, Value};
use regex::{Captures, Regex};

use crate::arithmetic::wide;
use crate::call::{Arguments, Call, Calling};
use crate::cast::flink_text;
use crate::error::{Outcome, bad_argument};
use crate::typed::{Typed, Typing};

/// A place among the values, flags, a width, a precision and a letter.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%(?:([0-9]+)\$)?([-0+, ]*)([0-9]+)?(?:\.([0-9]+))?(.?)")
        .unwrap_or_else(|_| unreachable!("the pattern is valid"))
});

pub(super) fn printf(typing: &Typing, of: Vec<Typed>, result: Type) -> Fallible<Typed> {
    let kinds: Vec<Type> = of.iter().map(Typed::column_type).collect();
    let call = Call::new("printf", run, result, &typing.settings).calling(Calling::WithNulls);
    Ok(typing.apply(call.with_fixed(Some(Arc::new(kinds))), of))
}

fn run(of: &Arguments<'_>) -> Outcome {
    let format = of.text(0);
    let mut result = String::new();
    let mut copied_to = 0;
    let mut next = 1..;
    for specifier in SPECIFIER.captures_iter(format) {
        let number = |group| specifier.get(group).map(|digits| digits.as_str().parse().unwrap_or(usize::MAX));
        let width = number(3).unwrap_or(0);
        of.room_for(result.len().saturating_add(width.max(number(4).unwrap_or(0))))?;
        let text = match &specifier[5] {
            "%" => Some("%".to_owned()),
            "n" => Some("\n".to_owned()),
            _ => formatted(of, number(1).or_else(|| next.next()).unwrap_or(0), &specifier, number(4))?,
        };
        let text = match text {
            Some(text) => text,
            None if of.settings.is_flink() => return Ok(Value::Null),
            None => return Err(bad_argument("a value in `printf` is missing, or does not fit its `%`")),
        };
        let range = specifier.get_match().range();
        result += &format[std::mem::replace(&mut copied_to, range.end)..range.start];
        result += &padded(&text, width, &specifier[2]);
    }
    if of.has(0) { of.concat([&result, &format[copied_to..]]) } else { Ok(Value::Null) }
}

/// None if there is no such value, or it has the wrong type.
fn formatted(
    of: &Arguments<'_>,
    place: usize,
    specifier: &Captures<'_>,
    precision: Option<usize>,
) -> Outcome<Option<String>> {
    let Some(kind) = of.fixed::<Vec<Type>>().get(place).filter(|_| place > 0) else { return Ok(None) };
    let value = of.value(place);
    let flags = &specifier[2];
    Ok(match (&specifier[5], value) {
        ("b", _) => Some((*value != Value::Boolean(false) && !value.is_null()).to_string()),
        ("s" | "d" | "x" | "X" | "e" | "f", Value::Null) => Some("null".to_owned()),
        ("s", _) => {
            let is_as_in_java = of.settings.is_flink() && *kind != Type::Boolean;
            let text =
                if is_as_in_java { flink_text(value, kind, &of.settings.zone) } else { value.to_string() };
            Some(text.chars().take(precision.unwrap_or(usize::MAX)).collect())
        }
        ("d", _) => wide(value).map(|number| decorated(&number.to_string(), flags)),
        ("x" | "X", _) => kind.integer_range().zip(wide(value)).map(|(range, number)| {
            let digits = format!("{:x}", number.rem_euclid(range.end() - range.start() + 1));
            if &specifier[5] == "X" { digits.to_uppercase() } else { digits }
        }),
        ("f", Value::Double(_) | Value::Float(_) | Value::Decimal(_)) => {
            let digits = precision.unwrap_or(6).min(30);
            let rounded =
                Decimal::parse_rounded(&value.to_string(), digits as u8).map(|number| number.to_string());
            let as_double = || {
                Some(
                    format!("{:.digits$}", value.to_string().parse::<f64>().ok()?).replace("inf", "Infinity"),
                )
            };
            rounded.or_else(as_double).map(|number| decorated(&number, flags))
        }
        ("e", &Value::Double(number)) if number.is_finite() => {
            let text = format!("{number:.*e}", precision.unwrap_or(6).min(30));
            let parts = text
                .split_once('e')
                .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
            parts.map(|(digits, exponent)| format!("{}e{exponent:+03}", decorated(digits, flags)))
        }
        ("e" | "f", _) => None,
        _ => return Err(bad_argument("`printf` knows %s, %b, %d, %x, %X, %e, %f, %n and %%")),
    })
}

/// Adds the commas between thousands and the sign that the flags ask for.
fn decorated(number: &str, flags: &str) -> String {
    if number == "NaN" {
        return number.to_owned();
    }
    let unsigned = number.trim_start_matches('-');
    let whole_len = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    let mut result = String::from_iter(
        ['-', '+', ' ']
            .into_iter()
            .find(|&sign| if sign == '-' { number.starts_with(sign) } else { flags.contains(sign) }),
    );
    for (place, digit) in unsigned.char_indices() {
        result.extend(
            (flags.contains(',') && 0 < place && place < whole_len && (whole_len - place).is_multiple_of(3))
                .then_some(','),
        );
        result.push(digit);
    }
    result
}

fn padded(text: &str, width: usize, flags: &str) -> String {
    let missing = width.saturating_sub(text.chars().count());
    match text.split_at(usize::from(text.starts_with(['-', '+', ' ']))) {
        _ if flags.contains('-') => [text, &" ".repeat(missing)].concat(),
        // Zeros go only before a number, and not before a word that stands for one.
        (sign, digits) if flags.contains('0') && !["null", "NaN", "Infinity"].contains(&digits) => {
            [sign, &"0".repeat(missing), digits].concat()
        }
        _ => [&" ".repeat(missing), text].concat(),
    }
}

//! Guesses columns from a sample of JSON or CSV. Where values disagree, it takes the type that holds them all.

use flow_core::{Column, Date, DateTime, Fallible, NanoTimestamp, Schema, Type};
use serde_json::value::RawValue;

use crate::csv::Splitter;
use crate::json::Fields;

/// An object with more names than this has them as data, and not as fields.
const MOST_FIELDS: usize = 1000;
const DEEPEST: usize = 16;

/// What the values at one place have been.
#[derive(Default)]
pub enum Inference {
    #[default]
    Nothing,
    Boolean,
    /// The most digits before the point, and the fewest and the most after it. It is not exact once one has had an exponent.
    Number {
        whole: usize,
        scales: [usize; 2],
        is_exact: bool,
    },
    Date,
    /// With so many digits after the second.
    Instant(u8),
    Local(u8),
    Text,
    List(Box<Self>),
    Object(Vec<(String, Self)>),
    Mixed,
}

impl Inference {
    pub fn add_json(&mut self, json: &str) -> Fallible {
        self.add_nested(json.trim(), 0)
    }

    fn add_nested(&mut self, json: &str, depth: usize) -> Fallible {
        match (json.bytes().next(), &mut *self) {
            (Some(b'{'), Self::Nothing) if depth < DEEPEST => *self = Self::Object(Vec::new()),
            (Some(b'['), Self::Nothing) if depth < DEEPEST => *self = Self::List(Box::default()),
            _ => {}
        }
        match (json.bytes().next(), &mut *self) {
            (Some(b'{'), Self::Object(fields)) if fields.len() <= MOST_FIELDS => {
                let Fields(names, values) = serde_json::from_str(json)?;
                for (name, value) in names.iter().zip(values).take(MOST_FIELDS + 1) {
                    field(fields, name).add_nested(value.get(), depth + 1)?;
                }
            }
            (Some(b'['), Self::List(item)) => {
                serde_json::from_str::<Vec<&RawValue>>(json)?
                    .iter()
                    .try_for_each(|one| item.add_nested(one.get(), depth + 1))?;
            }
            (Some(b'{' | b'['), _) => *self = Self::Mixed,
            (Some(b'"'), _) => self.add(of_text(&serde_json::from_str::<String>(json)?)),
            (Some(b't' | b'f'), _) => self.add(Self::Boolean),
            _ => self.add(of_number(json).unwrap_or_default()),
        }
        Ok(())
    }

    /// Adds a cell of CSV, or the value in a folder's name.
    pub fn add_cell(&mut self, column: &str, text: Option<&str>) {
        if let Self::Nothing = self {
            *self = Self::Object(Vec::new());
        }
        let Self::Object(fields) = self else { return };
        field(fields, column).add(match text.map(str::trim) {
            None | Some("" | "NA" | "N/A" | "NULL") => Self::Nothing,
            Some(flag) if ["true", "false"].iter().any(|word| flag.eq_ignore_ascii_case(word)) => {
                Self::Boolean
            }
            Some(text) => of_number(text).unwrap_or_else(|| of_text(text)),
        });
    }

    fn add(&mut self, new: Self) {
        use Inference::*;
        *self = match (std::mem::take(self), new) {
            (known, Nothing) | (Nothing, known) => known,
            (
                Number { whole, scales, is_exact },
                Number { whole: other, scales: [least, most], is_exact: too },
            ) => Number {
                whole: whole.max(other),
                scales: [scales[0].min(least), scales[1].max(most)],
                is_exact: is_exact && too,
            },
            (Boolean, Boolean) => Boolean,
            (Date, Date) => Date,
            (Instant(one), Instant(other)) => Instant(one.max(other)),
            (Local(one), Local(other)) => Local(one.max(other)),
            (List(_) | Object(_) | Mixed, _) => Mixed,
            _ => Text,
        };
    }

    /// None unless all values were objects.
    pub fn columns(&self) -> Option<Schema> {
        let Self::Object(fields) = self else { return None };
        let columns = fields.iter().map(|(name, values)| Column::new(name, values.kind()));
        Schema::new(columns).ok().filter(|schema| (1..=MOST_FIELDS).contains(&schema.len()))
    }

    fn kind(&self) -> Type {
        match *self {
            Self::Nothing | Self::Text => Type::String,
            Self::Boolean => Type::Boolean,
            Self::Number { whole: ..=18, scales: [0, 0], is_exact: true } => Type::Int64,
            // Money has two digits after the point every time. A double would lose digits of a long number.
            Self::Number { whole, scales: [least, most], is_exact: true }
                if whole + most <= 38 && (least == most && matches!(most, 0 | 2) || whole > 15) =>
            {
                Type::Decimal { precision: if whole + most <= 14 { 18 } else { 38 }, scale: most as u8 }
            }
            Self::Number { .. } => Type::Double,
            Self::Date => Type::Date,
            Self::Instant(digits) => Type::timestamp(digits),
            Self::Local(digits) => Type::DateTime(digits),
            Self::List(ref item) => Type::List(Box::new(item.kind())),
            Self::Object(_) | Self::Mixed => self.columns().map_or(Type::Json, Type::Struct),
        }
    }
}

fn field<'a>(fields: &'a mut Vec<(String, Inference)>, name: &str) -> &'a mut Inference {
    let place = fields.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
        fields.push((name.to_owned(), Inference::Nothing));
        fields.len() - 1
    });
    &mut fields[place].1
}

/// A zero before other digits marks a code, such as a postcode, and not a number.
fn of_number(text: &str) -> Option<Inference> {
    let (digits, exponent) =
        text.split_once(['e', 'E']).map_or((text, None), |(digits, exponent)| (digits, Some(exponent)));
    let unsigned = digits.strip_prefix('-').unwrap_or(digits);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_number = !whole.is_empty()
        && (whole.len() == 1 || !whole.starts_with('0'))
        && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        && text.parse::<f64>().is_ok_and(f64::is_finite);
    let whole = if text.parse::<i64>().is_ok() { whole.len().min(18) } else { whole.len() };
    is_number.then_some(Inference::Number {
        whole,
        scales: [fraction.len(); 2],
        is_exact: exponent.is_none(),
    })
}

fn of_text(text: &str) -> Inference {
    let fraction = text.get(19..).and_then(|rest| rest.strip_prefix('.')).unwrap_or_default();
    let digits =
        fraction.bytes().take_while(u8::is_ascii_digit).count().clamp(1, 9).next_multiple_of(3) as u8;
    let has_zone = text.get(16..).is_some_and(|rest| rest.contains(['Z', '+', '-']));
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] if text.parse::<Date>().is_ok() => Inference::Date,
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..]
            if has_zone && text.parse::<NanoTimestamp>().is_ok() =>
        {
            Inference::Instant(digits)
        }
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..]
            if !has_zone && text.parse::<DateTime>().is_ok() =>
        {
            Inference::Local(digits)
        }
        _ => Inference::Text,
    }
}

/// The names in the header that is among a CSV file's first `lines`: the first line with as many cells as most have.
pub fn csv_header(lines: &[String]) -> Vec<String> {
    let split = |separator: u8, line: &String| {
        let mut splitter = Splitter::new(separator, Some(b'"'));
        splitter.split(line.as_bytes(), true);
        splitter.cells().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect::<Vec<_>>()
    };
    let best = |separator: &u8| {
        let all: Vec<_> = lines.iter().map(|line| split(*separator, line)).collect();
        let lines_with = |cells: usize| all.iter().filter(|other| other.len() == cells).count();
        let (count, width) = all
            .iter()
            .filter(|cells| cells.len() > 1)
            .map(|cells| (lines_with(cells.len()), cells.len()))
            .max()?;
        let is_header = |cells: &Vec<String>| {
            cells.len() == width && 2 * cells.iter().filter(|cell| !cell.is_empty()).count() > width
        };
        Some((count, all.iter().find(|cells| is_header(cells))?.clone())).filter(|_| 2 * count >= lines.len())
    };
    let found = b"|\t;,".iter().filter_map(best).max_by_key(|(count, names)| (*count, names.len()));
    let names = found.map(|(_, names)| names).or_else(|| lines.first().map(|line| split(b',', line)));
    names.unwrap_or_default().into_iter().filter(|name| !name.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_gets_the_type_that_holds_all_its_values() -> Fallible {
        let mut inference = Inference::default();
        inference.add_json(
            r#"{"id":1,"price":1.50,"rate":1,"at":"2026-01-31T09:30:00.1234Z","any":1,"tags":[],"n":null}"#,
        )?;
        inference.add_json(
            r#"{"price":20.00,"rate":0.125,"any":{"a":1},"tags":["a"],"who":{"born":"1990-01-31"}}"#,
        )?;
        let expected = "{ id: int64, price: decimal(18,2), rate: double, at: timestamp(6), any: json, tags: list<string>, n: string, who: struct<born date> }";
        assert_eq!(inference.columns().ok_or("no columns")?.to_string(), expected);

        let mut cells = Inference::default();
        [("zip", "10115"), ("zip", "01067"), ("n", "NA"), ("n", "7")]
            .iter()
            .for_each(|(name, text)| cells.add_cell(name, Some(text)));
        assert_eq!(cells.columns().ok_or("no columns")?.to_string(), "{ zip: string, n: int64 }");
        Ok(())
    }

    #[test]
    fn the_header_is_found_below_a_title() {
        let lines = ["Payments, January", "id;\"a;b\";price", "1;x;1,50", "2;y;2,50"].map(str::to_owned);
        assert_eq!(csv_header(&lines), ["id", "a;b", "price"]);
    }
}

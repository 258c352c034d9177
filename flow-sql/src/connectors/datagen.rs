//! The source `datagen`. A row depends only on its number and, for times, on the clock, so a job that resumes goes on where it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use flow_connector::{AnySource, Connection};
use flow_core::engine::{codec, stable_hash};
use flow_core::{
    Clock, DateTime, Decimal, Fallible, Fetch, Partition, Progress, Row, Schema, Slot, Source, SourceContext,
    Span, SystemClock, Time, Type, Value,
};
use flow_options::engine::{Fault, Node};

use super::options::Options;
use crate::config::{DURATION, duration};
use crate::error::ScriptError;

const POSITION_VERSION: u8 = 1;

/// The options, and the length that each column's type has if they give none.
pub(super) fn with_lengths(options: &Options<'_>) -> Fallible<Node> {
    let lengths = options
        .table
        .columns
        .iter()
        .map(|column| (format!("fields.{}.length", column.name.value), column.length));
    lengths
        .filter(|(key, _)| options.node(key).is_none())
        .fold(options.as_written(), |tree, (key, length)| {
            tree.text(&key, length.filter(|length| *length <= 10_000))
        })
        .build()
}

/// Makes a value, given the number of its row.
type Generator = Box<dyn Fn(&mut Rng, u64) -> Value + Send + Sync>;

struct Reader<'a> {
    connection: &'a Connection<'a>,
    options: BTreeMap<String, String>,
    asked: BTreeSet<String>,
    /// How many rows there are, if they end.
    rows: Option<u64>,
}

impl Reader<'_> {
    fn get<T>(
        &mut self,
        key: String,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Fallible<Option<T>> {
        let parsed = self
            .options
            .get(&key)
            .map(|text| parse(text).ok_or_else(|| self.wrong(&key, wanted)))
            .transpose();
        self.asked.insert(key);
        parsed
    }

    fn wrong(&self, key: &str, wanted: &str) -> flow_core::BoxError {
        self.connection
            .refuse(key, ScriptError::Invalid { what: format!("'{key}'"), rule: format!("must be {wanted}") })
    }

    /// The options `names` of the field at `path`, or else the ends of `all`.
    fn range<T: PartialOrd + Copy>(
        &mut self,
        path: &str,
        names: [&str; 2],
        all: RangeInclusive<T>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Fallible<RangeInclusive<T>> {
        let [least, most] = names.map(|name| {
            self.get(format!("{path}.{name}"), "a value of the column's type", |text| {
                parse(text).filter(|value| all.contains(value))
            })
        });
        let range = least?.unwrap_or(*all.start())..=most?.unwrap_or(*all.end());
        if range.is_empty() {
            Err(self.wrong(&format!("{path}.{}", names[0]), &format!("at most '{}'", names[1])))
        } else {
            Ok(range)
        }
    }

    /// `room` is the most bytes that a value may have.
    fn generator(&mut self, path: &str, kind: &Type, room: usize) -> Fallible<Generator> {
        let is_sequence =
            |text: &str| ["random", "sequence"].iter().position(|kind| kind.eq_ignore_ascii_case(text));
        if self.get(format!("{path}.kind"), "random or sequence", is_sequence)? == Some(1) {
            return self.sequence(path, kind.clone());
        }
        let nulls = self.get(format!("{path}.null-rate"), "from 0 to 1", |text| {
            text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate))
        })?;
        let value = self.random(path, kind.clone(), room)?;
        Ok(Box::new(move |random, number| {
            if nulls.is_some_and(|rate| random.f64() < rate) { Value::Null } else { value(random, number) }
        }))
    }

    fn sequence(&mut self, path: &str, kind: Type) -> Fallible<Generator> {
        if let Some(name) =
            ["start", "end"].into_iter().find(|name| !self.options.contains_key(&format!("{path}.{name}")))
        {
            return Err(self
                .connection
                .refuse(&format!("{path}.kind"), Fault::Missing { key: format!("{path}.{name}") }));
        }
        let all = kind.integer_range().unwrap_or(i64::MIN.into()..=i64::MAX.into());
        let range = self.range(path, ["start", "end"], all, |text| text.parse::<i128>().ok())?;
        let (start, count) = (
            *range.start(),
            (range.end() - range.start()).try_into().map_or(u64::MAX, |last: u64| last.saturating_add(1)),
        );
        self.rows = Some(self.rows.map_or(count, |rows| rows.min(count)));
        let reader = flow_format::engine::ValueReader::new(&kind);
        if [range.start(), range.end()].iter().any(|end| reader.text(&end.to_string()).is_none())
            || kind.fraction_digits().is_some()
        {
            return Err(self.wrong(
                &format!("{path}.kind"),
                "random, unless the column's type holds all numbers of the sequence",
            ));
        }
        Ok(Box::new(move |_, number| {
            reader.text(&(start + i128::from(number)).to_string()).unwrap_or_default()
        }))
    }

    fn length(&mut self, path: &str, usual: usize, most: usize) -> Fallible<usize> {
        let wanted = format!("from 1 to {most}, to keep within the size of a row");
        let given = self.get(format!("{path}.length"), &wanted, |text| {
            text.parse().ok().filter(|length| (1..=most).contains(length))
        })?;
        Ok(given.unwrap_or(usual.min(most)))
    }

    fn random(&mut self, path: &str, kind: Type, room: usize) -> Fallible<Generator> {
        const ENDS: [&str; 2] = ["min", "max"];
        const ITEM: usize = size_of::<Value>();
        Ok(match kind {
            _ if let Some(all) = kind.integer_range() => {
                let range = self.range(path, ENDS, all, |text| text.parse().ok())?;
                Box::new(move |random, _| {
                    Value::integer(random.i128(range.clone()), &kind).unwrap_or_default()
                })
            }
            Type::Decimal { precision, scale } => {
                let most = 10_i128.pow(precision.into()) - 1;
                let least = if self.options.contains_key(&format!("{path}.min")) { -most } else { 0 };
                let range = self.range(path, ENDS, least..=most, |text| {
                    Some(Decimal::parse_rounded(text, scale)?.units())
                })?;
                Box::new(move |random, _| Decimal::new(random.i128(range.clone()), scale).into())
            }
            Type::Float | Type::Double => {
                let most = if kind == Type::Float { f32::MAX.into() } else { f64::MAX };
                let least = if self.options.contains_key(&format!("{path}.min")) { -most } else { 0.0 };
                let (least, most) =
                    self.range(path, ENDS, least..=most, |text| text.parse().ok())?.into_inner();
                Box::new(move |random, _| {
                    let share = random.f64();
                    let number = least * (1.0 - share) + most * share;
                    if kind == Type::Float { (number as f32).into() } else { number.into() }
                })
            }
            Type::Boolean => Box::new(|random, _| random.bool().into()),
            Type::String | Type::Bytes => {
                let most = self.length(path, 100, room.max(1))?;
                let least = if self.get(format!("{path}.var-len"), "true or false", |text| {
                    text.to_lowercase().parse().ok()
                })? == Some(true)
                {
                    1
                } else {
                    most
                };
                Box::new(move |random, _| {
                    let text: String = (0..random.usize(least..=most)).map(|_| random.digit(16)).collect();
                    if kind == Type::Bytes { text.as_bytes().into() } else { text.into() }
                })
            }
            Type::List(item) => {
                let length = self.length(path, 3, (room / ITEM).max(1))?;
                let item = self.generator(&format!("{path}.element"), &item, room / length)?;
                Box::new(move |random, number| {
                    Value::List((0..length).map(|_| item(random, number)).collect())
                })
            }
            Type::Map(key, value) => {
                let length = self.length(path, 3, (room / 2 / ITEM).max(1))?;
                let (key, value) = (
                    self.random(&format!("{path}.key"), *key, room / 2 / length)?,
                    self.generator(&format!("{path}.value"), &value, room / 2 / length)?,
                );
                Box::new(move |random, number| {
                    Value::map((0..length).map(|_| (key(random, number), value(random, number))))
                })
            }
            Type::Struct(schema) => self.row(path, schema, room)?,
            Type::Interval => Box::new(|random, _| Span::millis(random.i64(0..86_400_000)).into()),
            Type::Months => Box::new(|random, _| Value::Months(random.i32(0..120))),
            Type::Time => Box::new(|_, _| {
                Time::from_nanos(SystemClock.now().as_millis() % 86_400_000 / 1000 * 1_000_000_000).into()
            }),
            _ => {
                let past = self
                    .get(format!("{path}.max-past"), DURATION, |text| {
                        duration(text).filter(|past| *past < Span::days(365_000))
                    })?
                    .unwrap_or_default();
                Box::new(move |random, _| {
                    let time = (SystemClock.now() - Span::millis(random.i64(0..=past.as_millis()))).into();
                    if kind == Type::Date {
                        DateTime::in_utc(time).date().into()
                    } else {
                        Value::instant(time, &kind)
                    }
                })
            }
        })
    }

    fn row(&mut self, path: &str, schema: Schema, room: usize) -> Fallible<Generator> {
        let field = |column: &flow_core::Column| {
            self.generator(&format!("{path}.{}", column.name()), column.kind(), room / schema.len())
        };
        let fields = schema.columns().iter().map(field).collect::<Fallible<Vec<_>>>()?;
        Ok(Box::new(move |random, number| {
            Row::of_values(schema, fields.iter().map(|field| field(random, number))).into()
        }))
    }
}

pub(super) fn source(connection: &Connection<'_>) -> Fallible<AnySource> {
    let mut reader = Reader {
        connection,
        options: connection.options()?,
        asked: ["rows-per-second".to_owned()].into(),
        rows: None,
    };
    reader.rows = reader.get("number-of-rows".to_owned(), "a whole number", |text| text.parse().ok())?;
    let row = reader.row("fields", connection.schema(), flow_format::engine::ROW_SIZE)?.into();
    match reader.options.keys().find(|key| !reader.asked.contains(*key)) {
        Some(stray) => Err(connection.refuse(stray, Fault::unknown("option", stray, &reader.asked))),
        None => Ok(AnySource::new(Generated {
            row,
            seed: stable_hash(connection.name()),
            rows: reader.rows,
            next: 0,
            is_read: true,
        })),
    }
}

#[derive(Clone)]
struct Generated {
    row: Arc<Generator>,
    seed: u64,
    rows: Option<u64>,
    next: u64,
    /// With slots, the first makes all rows.
    is_read: bool,
}

impl Source for Generated {
    type Record = Row;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok(Vec::from_iter(self.is_read.then(|| "rows".to_owned())))
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<Row>>> {
        let stored = context.position().map(|bytes| {
            codec::from_versioned_json(POSITION_VERSION, bytes)
                .ok_or_else(|| Fault::expected("a position of datagen", "another"))
        });
        Ok(Box::new(Self { next: stored.transpose()?.unwrap_or(0), ..self.clone() }))
    }

    fn is_bounded(&self) -> bool {
        self.rows.is_some()
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        Some(Self { is_read: slot.owns(0), ..self.clone() })
    }
}

impl Partition<Row> for Generated {
    fn poll(&mut self, fetch: &mut Fetch<'_, Row>) -> Fallible<Progress> {
        while self.rows.is_none_or(|rows| self.next < rows) {
            if fetch.is_full() {
                return Ok(Progress::More);
            }
            let value = (self.row)(&mut Rng::with_seed(self.seed.wrapping_add(self.next)).fork(), self.next);
            self.next += 1;
            if let (size, Value::Struct(row)) = (value.heap_size(), value) {
                fetch.push(Row::clone(&row), size, &(self.next as usize))?;
            }
        }
        Ok(Progress::Finished)
    }

    fn position(&self) -> Vec<u8> {
        codec::to_versioned_json(POSITION_VERSION, &self.next)
    }
}

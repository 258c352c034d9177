//! Steps through the levels and the values of one of a file's columns.

use flow_core::{Fallible, NanoTimestamp, Type, Value};
use flow_format::engine::{Unfit, convert};
use parquet::column::reader::ColumnReader;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use super::fields::Leaf;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// Only the list for its physical type is used.
#[derive(Default)]
struct Values {
    flags: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    instants: Vec<Int96>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    strings: Vec<ByteArray>,
    fixed: Vec<FixedLenByteArray>,
}

pub(super) struct Cursor {
    reader: ColumnReader,
    /// Each is empty if all its levels are zero.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    values: Values,
    next_level: usize,
    next_value: usize,
}

/// Calls `$call` with the typed reader and the list for its values.
macro_rules! with_typed {
    ($cursor:ident, |$reader:ident, $values:ident| $call:expr) => {
        with_typed!($cursor, $reader, $values, $call, BoolColumnReader flags, Int32ColumnReader ints, Int64ColumnReader longs,
            Int96ColumnReader instants, FloatColumnReader floats, DoubleColumnReader doubles, ByteArrayColumnReader strings,
            FixedLenByteArrayColumnReader fixed)
    };
    ($cursor:ident, $reader:ident, $values:ident, $call:expr, $($variant:ident $list:ident),*) => {
        match &mut $cursor.reader {
            $(ColumnReader::$variant($reader) => {
                let $values = &mut $cursor.values.$list;
                $call
            })*
        }
    };
}

impl Cursor {
    pub(super) fn new(reader: ColumnReader) -> Self {
        Self {
            reader,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            values: Values::default(),
            next_level: 0,
            next_value: 0,
        }
    }

    pub(super) fn skip_rows(&mut self, rows: usize) -> Fallible {
        has_all(with_typed!(self, |reader, _values| reader.skip_records(rows))?, rows)
    }

    /// Decodes the next `rows`, in place of those before.
    pub(super) fn load(&mut self, rows: usize) -> Fallible {
        self.definitions.clear();
        self.repetitions.clear();
        self.next_level = 0;
        self.next_value = 0;
        let (read, ..) = with_typed!(self, |reader, values| {
            values.clear();
            reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), values)
        })?;
        has_all(read, rows)
    }

    #[inline]
    pub(super) fn definition(&self) -> i16 {
        self.definitions.get(self.next_level).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn repetition(&self) -> i16 {
        self.repetitions.get(self.next_level).copied().unwrap_or(0)
    }

    /// Moves past a level that has no value.
    #[inline]
    pub(super) fn pass(&mut self) {
        self.next_level += 1;
    }

    /// It panics if the file has fewer values than its levels say, which the caller reports as damage.
    #[inline]
    pub(super) fn take(&mut self, leaf: &Leaf, kind: &Type) -> Result<Value, Unfit> {
        let place = self.next_value;
        self.next_level += 1;
        self.next_value += 1;
        let values = &self.values;
        match &self.reader {
            ColumnReader::Int64ColumnReader(_) if leaf.is_unsigned => {
                convert(values.longs[place].cast_unsigned().into(), kind)
            }
            ColumnReader::Int64ColumnReader(_) => leaf.logical.read_integer(values.longs[place], kind),
            ColumnReader::Int32ColumnReader(_) if leaf.is_unsigned => {
                leaf.logical.read_integer(values.ints[place].cast_unsigned().into(), kind)
            }
            ColumnReader::Int32ColumnReader(_) => leaf.logical.read_integer(values.ints[place].into(), kind),
            ColumnReader::ByteArrayColumnReader(_) => {
                leaf.logical.read_bytes(values.strings[place].data(), leaf.is_text, kind)
            }
            ColumnReader::FixedLenByteArrayColumnReader(_) => {
                leaf.logical.read_bytes(values.fixed[place].data(), false, kind)
            }
            ColumnReader::BoolColumnReader(_) => convert(values.flags[place].into(), kind),
            ColumnReader::FloatColumnReader(_) => convert(values.floats[place].into(), kind),
            ColumnReader::DoubleColumnReader(_) => convert(values.doubles[place].into(), kind),
            // Hive, Spark and Flink store the nanoseconds of the day, and then the Julian day.
            ColumnReader::Int96ColumnReader(_) => {
                let [low, high, day] = [0, 1, 2].map(|part| i128::from(values.instants[place].data()[part]));
                let time = NanoTimestamp::from_nanos(
                    (day - JULIAN_DAY_OF_1970) * 86_400_000_000_000 + (high << 32 | low),
                );
                match time.floor().is_in_calendar() {
                    true => convert(Value::instant(time, &Type::DateTime(9)), kind),
                    false => Err(Unfit::new("a time outside the years 0 to 9999", kind, "")),
                }
            }
        }
    }
}

fn has_all(read: usize, wanted: usize) -> Fallible {
    if read == wanted { Ok(()) } else { Err("a column has fewer rows than its row group".into()) }
}

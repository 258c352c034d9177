//! Made-up types and values, for property tests of what must carry any row.

use flow_core::{Column, Date, Decimal, NanoTimestamp, Row, Schema, Span, Time, Type, Value};

use crate::Random;

/// The years 1 to 9999, in days since 1970.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;
const TEXTS: [&str; 9] = ["", " ", "a", "NULL", "1.234", "a,b;c\t\"d\"", "é東𝄞", "\\n'", "two\r\nlines"];

impl Random {
    /// One type of each kind. Those that hold others hold random ones.
    #[doc(hidden)]
    pub fn every_type(&mut self) -> Vec<Type> {
        let mut types = self.scalar_types();
        types.extend((0..3).map(|shape| self.nested_type(shape, 2)));
        types
    }

    fn scalar_types(&mut self) -> Vec<Type> {
        use Type::*;
        let precision = self.size(1..=38);
        vec![
            Boolean,
            Int8,
            Int16,
            Int32,
            Int64,
            UInt64,
            Float,
            Double,
            String,
            Bytes,
            Json,
            Timestamp,
            Date,
            Time,
            Interval,
            Months,
            Decimal { precision: precision as u8, scale: self.size(0..=precision) as u8 },
            NanoTimestamp(self.pick(&[0, 1, 6, 9])),
            DateTime(self.pick(&[0, 3, 6, 9])),
        ]
    }

    fn nested_type(&mut self, shape: usize, depth: usize) -> Type {
        let mut inner = || {
            let (scalars, shape) = (self.scalar_types(), self.size(0..=5));
            if depth > 1 && shape < 3 { self.nested_type(shape, depth - 1) } else { self.pick(&scalars) }
        };
        let (first, second) = (inner(), inner());
        match shape {
            0 => Type::List(first.into()),
            1 => Type::Map(self.pick(&[Type::String, Type::Int32, Type::Int64]).into(), first.into()),
            _ => Schema::new([Column::new("a", first), Column::new("b", second)])
                .map_or(Type::Json, Type::Struct),
        }
    }

    /// A value of `kind`, often one at the edge of its range. It is not null, but with `has_nulls` its parts may be.
    #[doc(hidden)]
    pub fn value(&mut self, kind: &Type, has_nulls: bool) -> Value {
        let part = |random: &mut Self, kind| {
            if has_nulls && random.chance(0.2) { Value::Null } else { random.value(kind, has_nulls) }
        };
        match kind {
            Type::Boolean => self.chance(0.5).into(),
            Type::Float => {
                self.pick(&[0.1, -1.5, 1.234, f32::MAX, f32::MIN_POSITIVE, f32::INFINITY, f32::NAN]).into()
            }
            Type::Double => {
                self.pick(&[0.1, -1.5, 1.234, f64::MAX, 5e-324, f64::NEG_INFINITY, f64::NAN]).into()
            }
            Type::String => self.pick(&TEXTS).into(),
            Type::Bytes => (0..self.size(0..=5)).map(|_| self.seed() as u8).collect::<Vec<_>>()[..].into(),
            Type::Json => Value::Json(self.pick(&["1", "\"a\"", "[true,null]", r#"{"a":{"b":1.5}}"#]).into()),
            Type::Decimal { precision, scale } => {
                let most = 10_i128.pow((*precision).into()) - 1;
                Decimal::new(self.within(-most, most), *scale).into()
            }
            Type::Date => {
                Date::from_days(self.within((*DAYS.start()).into(), (*DAYS.end()).into()) as i32).into()
            }
            Type::Time => Time::from_nanos(self.within(0, i128::from(NANOS_PER_DAY) - 1) as i64).into(),
            Type::Timestamp | Type::NanoTimestamp(_) | Type::DateTime(_) => {
                let [first, after] =
                    [*DAYS.start(), DAYS.end() + 1].map(|day| i128::from(day) * i128::from(NANOS_PER_DAY));
                Value::instant(NanoTimestamp::from_nanos(self.within(first, after - 1)), kind)
            }
            Type::Interval => Span::millis(self.within(-1 << 45, 1 << 45) as i64).into(),
            Type::Months => Value::Months(self.within(-120_000, 120_000) as i32),
            Type::List(item) => Value::List((0..self.size(0..=3)).map(|_| part(self, item)).collect()),
            Type::Map(key, value) => {
                Value::map((0..self.size(0..=3)).map(|_| (self.value(key, false), part(self, value))))
            }
            Type::Struct(fields) => {
                Row::of_values(*fields, fields.columns().iter().map(|field| part(self, field.kind()))).into()
            }
            _ => kind
                .integer_range()
                .and_then(|range| Value::integer(self.within(*range.start(), *range.end()), kind))
                .into(),
        }
    }

    fn within(&mut self, least: i128, most: i128) -> i128 {
        let bits = u128::from(self.seed()) << 64 | u128::from(self.seed());
        let any = least.wrapping_add_unsigned(bits % (most.abs_diff(least) + 1));
        self.pick(&[least, most, 0, any, any, any])
    }
}

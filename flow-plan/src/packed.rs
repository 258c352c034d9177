//! A row's values in one piece of memory, for the operators that keep whole rows.
//!
//! It takes less than half the room of the values, and a copy allocates nothing. The bytes are never stored: in serde it is the
//! list of its values.

use std::cell::RefCell;
use std::sync::Arc;

use flow_core::engine::codec;
use flow_core::{DateTime, Result, Row, Schema, Timestamp, Value};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// So many bytes fit beside the pointer's tag and a length.
const SHORT: usize = 30;
const LARGEST_KEPT_BUFFER: usize = 64 << 10;

// Each value is one of these tags and then its bytes. The last three have a length before those.
const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const SMALL_INTEGER: u8 = 2;
const INTEGER: u8 = 3;
const DOUBLE: u8 = 4;
const TIMESTAMP: u8 = 5;
const DATETIME: u8 = 6;
const SHORT_TEXT: u8 = 7;
const TEXT: u8 = 8;
/// Any other value, as it is stored.
const ENCODED: u8 = 9;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Packed {
    Short(u8, [u8; SHORT]),
    Long(Arc<[u8]>),
}

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Packed {
    pub(crate) fn of(values: &[Value]) -> Result<Self> {
        BUFFER.with_borrow_mut(|bytes| {
            bytes.clear();
            bytes.shrink_to(LARGEST_KEPT_BUFFER);
            values.iter().try_for_each(|value| pack(value, bytes))?;
            let len = bytes.len();
            if len > SHORT {
                return Ok(Self::Long(bytes[..].into()));
            }
            bytes.extend_from_slice(&[0; SHORT]);
            Ok(Self::Short(len as u8, fixed(bytes)))
        })
    }

    #[inline]
    pub(crate) fn to_row(&self, schema: Schema) -> Row {
        let mut row = Row::nulls(schema);
        self.fields().zip(row.values_mut()).for_each(|(field, place)| field.put(place));
        row
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.fields().count()
    }

    #[inline]
    pub(crate) fn get(&self, column: usize) -> Value {
        self.fields().nth(column).map(Field::value).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_null(&self, column: usize) -> bool {
        self.fields().nth(column).is_none_or(|field| field.tag == NULL)
    }

    /// Copies each column of `moves`, which is sorted, to its place in `out`, which is null.
    #[inline]
    pub(crate) fn copy_to(&self, mut moves: &[(usize, usize)], out: &mut [Value]) {
        let wanted = moves.last().map_or(0, |(last, _)| last + 1);
        for (column, field) in (0..wanted).zip(self.fields()) {
            while let [(own, place), rest @ ..] = moves
                && *own == column
            {
                field.put(&mut out[*place]);
                moves = rest;
            }
        }
    }

    #[inline]
    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let mut rest = match self {
            Self::Short(len, bytes) => &bytes[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        };
        std::iter::from_fn(move || {
            let tag = *rest.split_off_first()?;
            let len = match tag {
                NULL => 0,
                BOOLEAN => 1,
                SMALL_INTEGER => 4,
                SHORT_TEXT => usize::from(*rest.split_off_first()?),
                TEXT | ENCODED => u32::from_le_bytes(fixed(rest.split_off(..4)?)) as usize,
                _ => 8,
            };
            Some(Field { tag, bytes: rest.split_off(..len)? })
        })
    }
}

#[inline]
fn pack(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    #[inline]
    fn put<const N: usize>(out: &mut Vec<u8>, tag: u8, bytes: [u8; N]) {
        out.push(tag);
        out.extend_from_slice(&bytes);
    }
    match value {
        Value::Null => out.push(NULL),
        Value::Boolean(flag) => put(out, BOOLEAN, [u8::from(*flag)]),
        Value::Int64(number) => match i32::try_from(*number) {
            Ok(small) => put(out, SMALL_INTEGER, small.to_le_bytes()),
            Err(_) => put(out, INTEGER, number.to_le_bytes()),
        },
        Value::Double(number) => put(out, DOUBLE, number.to_le_bytes()),
        Value::Timestamp(time) => put(out, TIMESTAMP, time.as_millis().to_le_bytes()),
        Value::DateTime(time) if time.as_utc().nanos_of_milli() == 0 => {
            put(out, DATETIME, time.as_utc().floor().as_millis().to_le_bytes())
        }
        Value::String(text) => {
            match u8::try_from(text.len()) {
                Ok(len) => put(out, SHORT_TEXT, [len]),
                Err(_) => put(out, TEXT, (text.len() as u32).to_le_bytes()),
            }
            out.extend_from_slice(text.as_bytes());
        }
        other => {
            put(out, ENCODED, [0; 4]);
            let start = out.len();
            codec::encode(other, out)?;
            let len = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&len.to_le_bytes());
        }
    }
    Ok(())
}

#[inline]
fn fixed<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().unwrap_or_else(|| not_as_packed())
}

#[cold]
fn not_as_packed() -> ! {
    unreachable!("only `pack` makes these bytes")
}

#[derive(Clone, Copy)]
struct Field<'a> {
    tag: u8,
    bytes: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline]
    fn text(self) -> &'a str {
        simdutf8::basic::from_utf8(self.bytes).unwrap_or_else(|_| not_as_packed())
    }

    #[inline]
    fn value(self) -> Value {
        let mut value = Value::Null;
        self.put(&mut value);
        value
    }

    /// Each kind is written straight to `place`, which is null. Copying a value that was just built stalls the processor.
    #[inline(always)]
    fn put(self, place: &mut Value) {
        let time = || Timestamp::from_millis(i64::from_le_bytes(fixed(self.bytes)));
        let mut put = |value| std::mem::forget(std::mem::replace(place, value));
        match self.tag {
            NULL => {}
            BOOLEAN => put(Value::Boolean(self.bytes == [1])),
            SMALL_INTEGER => put(Value::Int64(i32::from_le_bytes(fixed(self.bytes)).into())),
            INTEGER => put(Value::Int64(i64::from_le_bytes(fixed(self.bytes)))),
            DOUBLE => put(Value::Double(f64::from_le_bytes(fixed(self.bytes)))),
            TIMESTAMP => put(Value::Timestamp(time())),
            DATETIME => put(Value::DateTime(DateTime::in_utc(time().into()))),
            SHORT_TEXT | TEXT => put(self.text().into()),
            _ => put(codec::decode(self.bytes).unwrap_or_else(|_| not_as_packed())),
        }
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if codec::is_weighing() {
            return if let Self::Long(bytes) = self {
                serializer.serialize_bytes(bytes)
            } else {
                serializer.serialize_unit()
            };
        }
        let mut list = serializer.serialize_seq(Some(self.len()))?;
        for field in self.fields() {
            match field.tag {
                SHORT_TEXT | TEXT => list.serialize_element(field.text())?,
                SMALL_INTEGER => {
                    list.serialize_element(&i64::from(i32::from_le_bytes(fixed(field.bytes))))?
                }
                _ => list.serialize_element(&field.value())?,
            }
        }
        list.end()
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&smallvec::SmallVec::<[Value; 16]>::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_back_the_values_of_every_type_and_is_stored_as_their_list() {
        flow_testkit::for_seeds(50, |random| {
            let types = random.every_type();
            let kinds: Vec<_> = (0..random.size(0..=12)).map(|_| random.pick(&types)).collect();
            let mut values: Vec<_> = kinds.iter().map(|kind| random.value(kind, true)).collect();
            values.extend(random.chance(0.3).then(|| "é".repeat(random.size(126..=129)).into()));
            let (packed, stored) = (Packed::of(&values)?, codec::to_bytes(&values)?);
            assert_eq!(Vec::from_iter((0..packed.len()).map(|column| packed.get(column))), values);
            assert_eq!(codec::to_bytes(&packed)?, stored);
            assert!(codec::decode::<Packed>(&stored)? == packed);

            let moves: Vec<_> = (0..values.len()).map(|column| (column, values.len() - 1 - column)).collect();
            let mut reversed = vec![Value::Null; values.len()];
            packed.copy_to(&moves, &mut reversed);
            assert!(reversed.iter().rev().eq(&values));
            Ok(())
        });
    }
}

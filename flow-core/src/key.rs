//! Keys as canonical bytes, hashed once.

use std::{fmt, io};

use serde::Serialize;
use smallvec::SmallVec;

use crate::encoding::codec::{self, CodecError};
use crate::encoding::shape::Shape;
use crate::encoding::{fidelity, tracer};
use crate::names::short_type_name;
use crate::{
    Data, Date, Decimal, Error, Message, NanoTimestamp, Record, Result, Row, Span, Time, Timestamp, Type,
    Value,
};

const INLINE: usize = 22;

/// A key as the engine holds it: its MessagePack bytes, and their xxh3 hash.
///
/// Integers of any width that are equal make the same key, and so do a struct and the tuple of its fields.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    hash: u64,
    bytes: Bytes,
}

#[derive(Clone, PartialEq, Eq)]
enum Bytes {
    Inline { len: u8, padded: [u8; INLINE] },
    Heap(Box<[u8]>),
}

impl Key {
    /// The key of any serde value.
    #[inline]
    pub fn of<K: Serialize + ?Sized>(key: &K) -> Result<Self> {
        let mut writer = KeyWriter::default();
        codec::encode_key(key, &mut writer)?;
        Ok(Self::from_bytes(&writer.0))
    }

    /// The key of these columns: that of `()` for none, of the value for one, of a tuple for more.
    #[inline]
    #[doc(hidden)]
    pub fn of_values<'a>(mut values: impl ExactSizeIterator<Item = &'a Value>) -> Self {
        let mut writer = KeyWriter::default();
        match values.len() {
            0 | 1 => match values.next().unwrap_or(&Value::Null) {
                Value::Int64(number @ 0..) => return Self::of_unsigned(*number as u64),
                Value::String(text) if text.len() < INLINE => return Self::of_short_text(text),
                other => writer.value(other),
            },
            count => writer.array(count),
        }
        values.for_each(|value| writer.value(value));
        Self::from_bytes(&writer.0)
    }

    /// The commonest keys are built in place, since reading back a buffer's small writes stalls the processor.
    #[inline]
    fn of_unsigned(number: u64) -> Self {
        let (marker, width) = match number {
            0..0x80 => (number as u8, 0),
            0x80..0x100 => (rmp::Marker::U8.to_u8(), 1),
            0x100..0x1_0000 => (rmp::Marker::U16.to_u8(), 2),
            0x1_0000..0x1_0000_0000 => (rmp::Marker::U32.to_u8(), 4),
            _ => (rmp::Marker::U64.to_u8(), 8),
        };
        let big_endian = u128::from(number.swap_bytes()) >> (64 - 8 * width);
        let mut padded = [0; INLINE];
        padded[..16].copy_from_slice(&(big_endian << 8 | u128::from(marker)).to_le_bytes());
        Self::inline(padded, 1 + width)
    }

    #[inline]
    fn of_short_text(text: &str) -> Self {
        let mut padded = [0; INLINE];
        padded[0] = rmp::Marker::FixStr(text.len() as u8).to_u8();
        padded[1..=text.len()].copy_from_slice(text.as_bytes());
        Self::inline(padded, 1 + text.len())
    }

    #[inline]
    fn inline(padded: [u8; INLINE], len: usize) -> Self {
        Self {
            hash: xxhash_rust::xxh3::xxh3_64(&padded[..len]),
            bytes: Bytes::Inline { len: len as u8, padded },
        }
    }

    /// The inverse of [`Key::of_values`], given the columns' types.
    #[doc(hidden)]
    #[inline]
    pub fn to_values(&self, types: &[Type]) -> Result<SmallVec<[Value; 4]>> {
        let mut values = SmallVec::new();
        if self.read_plain(types, &mut values).is_some() { Ok(values) } else { self.to_any_values(types) }
    }

    /// Every result of a window or an aggregate needs its key's values, and most keys are integers and text.
    #[inline]
    fn read_plain(&self, types: &[Type], values: &mut SmallVec<[Value; 4]>) -> Option<()> {
        let mut rest = self.as_bytes();
        if types.len() > 1 && rmp::decode::read_array_len(&mut rest).ok()? as usize != types.len() {
            return None;
        }
        for kind in types {
            values.push(match kind {
                Type::Int64 | Type::Int32 => Value::Int64(rmp::decode::read_int(&mut rest).ok()?),
                Type::Timestamp | Type::DateTime(_) => Value::instant(
                    Timestamp::from_millis(rmp::decode::read_int(&mut rest).ok()?).into(),
                    kind,
                ),
                Type::String => {
                    let len = rmp::decode::read_str_len(&mut rest).ok()?;
                    str::from_utf8(rest.split_off(..len as usize)?).ok()?.into()
                }
                _ => return None,
            });
        }
        Some(())
    }

    fn to_any_values(&self, types: &[Type]) -> Result<SmallVec<[Value; 4]>> {
        let values = match types {
            [] => Vec::new(),
            [_] => vec![codec::decode(self.as_bytes())?],
            _ => codec::decode(self.as_bytes())?,
        };
        Ok(values.into_iter().zip(types).map(|(value, kind)| retype(value, kind)).collect())
    }

    /// The key with these canonical bytes.
    #[inline]
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_64(bytes);
        if bytes.len() > INLINE {
            return Self { hash, bytes: Bytes::Heap(bytes.into()) };
        }
        let mut padded = [0; INLINE];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self { hash, bytes: Bytes::Inline { len: bytes.len() as u8, padded } }
    }

    /// The canonical bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Inline { len, padded } => &padded[..usize::from(*len)],
            Bytes::Heap(bytes) => bytes,
        }
    }

    /// The memory that it owns beyond its own size.
    #[doc(hidden)]
    pub fn heap_size(&self) -> usize {
        if let Bytes::Heap(bytes) = &self.bytes { bytes.len() + 8 } else { 0 }
    }

    /// The xxh3 hash of the bytes: the same on every machine and in every release.
    #[inline]
    #[doc(hidden)]
    pub fn stable_hash(&self) -> u64 {
        self.hash
    }

    /// Which of `groups` key groups it belongs to.
    #[inline]
    #[doc(hidden)]
    pub fn group(&self, groups: u16) -> u16 {
        ((u32::from((self.hash >> 32) as u16) * u32::from(groups)) >> 16) as u16
    }
}

/// The key of `()`, which all rows share where there is no key.
impl Default for Key {
    fn default() -> Self {
        Self::of_values([].iter())
    }
}

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// Writes the key as JSON.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match crate::printable::to_json(self.as_bytes()) {
            Ok(json) => write!(f, "{json}"),
            Err(_) => write!(f, "{:02x?}", self.as_bytes()),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a stream can be keyed by: a ready-made [`Key`], or any [`Data`] whose bytes tell one value from another.
/// A job is refused whose key has a `HashMap`, or does not decode to what was encoded.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "use an owned value such as a `String`, an integer or a tuple, or derive `Clone, Serialize, Deserialize`"
)]
pub trait KeyType: Record + sealed::Sealed {
    #[doc(hidden)]
    fn into_key(self) -> Result<Key>;
    #[doc(hidden)]
    fn from_key(key: &Key) -> Result<Self>;
    #[doc(hidden)]
    fn shape() -> Option<Shape>;

    /// Refuses a type that can merge or split keys. True if that depends on the value, so that each must be checked.
    #[doc(hidden)]
    fn check_type() -> Result<bool>;

    /// Like `into_key`, but fails unless the key decodes to this value.
    #[doc(hidden)]
    fn into_checked_key(self) -> Result<Key>;
}

mod sealed {
    pub trait Sealed {}
    #[diagnostic::do_not_recommend]
    impl<K: crate::Data> Sealed for K {}
    impl Sealed for super::Key {}
}

#[diagnostic::do_not_recommend]
impl<K: Data> KeyType for K {
    #[inline]
    fn into_key(self) -> Result<Key> {
        Key::of(&self)
    }

    fn from_key(key: &Key) -> Result<Self> {
        Ok(codec::decode(key.as_bytes())?)
    }

    fn shape() -> Option<Shape> {
        Some(Shape::of::<K>())
    }

    fn check_type() -> Result<bool> {
        let samples = tracer::samples::<K>();
        if samples.has_unordered {
            return Err(Error::invalid(CodecError::Unordered { rust_type: short_type_name::<K>() }));
        }
        let encodable = samples.values.into_iter().filter(|sample| Key::of(sample).is_ok());
        encodable.map(Self::into_checked_key).try_for_each(|key| key.map(drop))?;
        Ok(samples.has_untagged)
    }

    fn into_checked_key(self) -> Result<Key> {
        let key = Key::of(&self)?;
        fidelity::check_bytes(&self, key.as_bytes()).map_err(|source| Error::invalid(UnfitKey { source }))?;
        Ok(key)
    }
}

impl KeyType for Key {
    #[inline]
    fn into_key(self) -> Result<Key> {
        Ok(self)
    }

    #[inline]
    fn from_key(key: &Key) -> Result<Self> {
        Ok(key.clone())
    }

    fn shape() -> Option<Shape> {
        None
    }

    fn check_type() -> Result<bool> {
        Ok(false)
    }

    fn into_checked_key(self) -> Result<Key> {
        Ok(self)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("two keys could be taken for one: {source}")]
struct UnfitKey {
    source: CodecError,
}

/// Restores what MessagePack does not tell apart.
fn retype(value: Value, kind: &Type) -> Value {
    match (value, kind) {
        (Value::Int64(number), Type::UInt64) => Value::UInt64(number as u64),
        (Value::Int64(millis), Type::Timestamp) => Value::Timestamp(Timestamp::from_millis(millis)),
        (Value::String(text), Type::Json) => Value::Json(text.as_str().into()),
        (Value::List(items), Type::List(item)) => {
            Value::List(items.into_iter().map(|value| retype(value, item)).collect())
        }
        (Value::Int64(days), Type::Date) => Date::from_days(days as i32).into(),
        (Value::Int64(nanos), Type::Time) => Time::from_nanos(nanos).into(),
        (Value::Int64(millis), Type::Interval) => Span::millis(millis).into(),
        (Value::Int64(months), Type::Months) => Value::Months(months as i32),
        (Value::Int64(millis), Type::NanoTimestamp(_) | Type::DateTime(_)) => {
            Value::instant(Timestamp::from_millis(millis).into(), kind)
        }
        (Value::List(counts), Type::NanoTimestamp(_) | Type::DateTime(_))
            if let [Value::Int64(millis), Value::Int64(nanos)] = *counts =>
        {
            Value::instant(
                NanoTimestamp::from_nanos(i128::from(millis) * 1_000_000 + i128::from(nanos)),
                kind,
            )
        }
        (Value::String(digits), Type::Decimal { scale, .. }) => {
            Decimal::parse_rounded(&digits, *scale).into()
        }
        (Value::List(values), Type::Struct(schema)) => {
            let fields = values.into_iter().zip(schema.columns());
            Row::of_values(*schema, fields.map(|(value, field)| retype(value, field.kind()))).into()
        }
        (Value::List(flat), Type::Map(key_type, value_type)) => {
            let pairs = flat.as_chunks().0.iter().cloned();
            Value::map(pairs.map(|[key, value]| (retype(key, key_type), retype(value, value_type))))
        }
        (value, _) => value,
    }
}

#[derive(Default)]
struct KeyWriter(SmallVec<[u8; 64]>);

// Writing to memory cannot fail, hence the dropped results.
impl KeyWriter {
    fn array(&mut self, len: usize) {
        let _ = rmp::encode::write_array_len(self, len as u32);
    }

    #[inline]
    fn value(&mut self, value: &Value) {
        use rmp::encode as put;
        match value {
            Value::Null => drop(put::write_nil(self)),
            Value::Boolean(flag) => drop(put::write_bool(self, *flag)),
            Value::Int64(number) => drop(put::write_sint(self, *number)),
            Value::UInt64(number) => drop(put::write_uint(self, *number)),
            Value::Timestamp(time) => drop(put::write_sint(self, time.as_millis())),
            // Adding zero turns -0.0 into 0.0, which it equals.
            Value::Double(number) => drop(put::write_f64(self, number + 0.0)),
            Value::Float(number) if number.is_nan() => drop(put::write_f32(self, f32::NAN)),
            Value::String(text) => drop(put::write_str(self, text)),
            Value::Json(text) => drop(put::write_str(self, text)),
            Value::Bytes(bytes) => drop(put::write_bin(self, bytes)),
            Value::List(items) => self.list(items),
            Value::Float(number) => drop(put::write_f32(self, number + 0.0)),
            Value::Months(months) => drop(put::write_sint(self, (*months).into())),
            Value::Interval(span) => drop(put::write_sint(self, span.as_millis())),
            // These have the bytes of their Rust types, so that a function's typed key is the same key.
            Value::Decimal(number) => drop(codec::encode_key(number, self)),
            Value::Date(day) => drop(codec::encode_key(day, self)),
            Value::Time(time) => drop(codec::encode_key(time, self)),
            Value::NanoTimestamp(time) => drop(codec::encode_key(time, self)),
            Value::DateTime(time) => drop(codec::encode_key(time, self)),
            Value::Struct(fields) => self.list(fields.values()),
            Value::Map(entries) => self.map(entries),
        }
    }

    /// Keys and values take turns in one array.
    #[cold]
    fn map(&mut self, entries: &[(Value, Value)]) {
        self.array(2 * entries.len());
        entries.iter().flat_map(|(key, value)| [key, value]).for_each(|part| self.value(part));
    }

    #[cold]
    fn list(&mut self, items: &[Value]) {
        self.array(items.len());
        items.iter().for_each(|item| self.value(item));
    }
}

impl io::Write for KeyWriter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A message on its way to the worker that owns its key.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Keyed<T> {
    pub key: Key,
    pub message: Message<T>,
}

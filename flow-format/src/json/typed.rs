//! The quick way from an object on one line to a struct. It reads plain integers and strings itself, and hands other
//! values to `serde_json`. At anything doubtful it gives up, so it never reports an error.

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::lead::ShortLead;
use super::scan::{after_spaces, ascii_string_len, integer, value_len};
use crate::Limits;

/// One less than `serde_json` reads.
const MAX_NESTING: usize = 127;
const MAX_EXPECTED: usize = 256;

/// The short names of the last object by position, which spare scanning for those of the next.
#[derive(Default)]
pub(super) struct Expected(Vec<Option<Known>>);

/// A field's separator, name and colon, and where in them the name is.
#[derive(Clone, Copy)]
struct Known {
    lead: ShortLead,
    name_start: usize,
    name_end: usize,
}

/// The struct that `text` starts with, and its length.
#[inline]
pub(super) fn read<T: DeserializeOwned>(
    text: &[u8],
    limits: Limits,
    expected: &mut Expected,
) -> Option<(T, usize)> {
    let limits = limits.nesting(limits.nesting.min(MAX_NESTING));
    let mut object = Object { rest: text, limits, expected, names_read: 0, is_closed: false, gave_up: false };
    let record = T::deserialize(&mut object).ok()?;
    let len = text.len() - object.rest.len();
    (object.is_closed && !object.gave_up && len <= limits.row_size).then_some((record, len))
}

#[derive(Debug, thiserror::Error)]
#[error("left to serde_json")]
struct GiveUp;

impl de::Error for GiveUp {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

struct Object<'de> {
    rest: &'de [u8],
    limits: Limits,
    expected: &'de mut Expected,
    names_read: usize,
    is_closed: bool,
    /// A type may swallow an error and go on with a default, which must not be taken for a result.
    gave_up: bool,
}

impl<'de> Object<'de> {
    #[inline]
    fn or_give_up<T>(&mut self, found: Option<T>) -> Result<T, GiveUp> {
        self.gave_up |= found.is_none();
        found.ok_or(GiveUp)
    }

    #[inline]
    fn take(&mut self, len: usize) -> &'de [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    #[inline]
    fn name(&mut self) -> Option<&'de [u8]> {
        let (start, end) = match self.expected.0.get(self.names_read) {
            Some(Some(known)) if known.lead.starts(self.rest) == Some(true) => {
                (known.name_start, known.name_end)
            }
            _ if self.rest.starts_with(b"}") => return None,
            _ => self.scan_name()?,
        };
        let name = &self.rest[start..end];
        (self.rest, self.names_read) = (after_spaces(&self.rest[end + 2..]), self.names_read + 1);
        Some(name)
    }

    /// Where the next name is. A quote and a colon follow it.
    #[inline(never)]
    fn scan_name(&mut self) -> Option<(usize, usize)> {
        let quoted = after_spaces(self.rest.strip_prefix(if self.names_read == 0 { b"{" } else { b"," })?);
        let len = ascii_string_len(quoted).filter(|&len| quoted[len..].starts_with(b":"))?;
        let name_start = self.rest.len() - quoted.len() + 1;
        let name_end = name_start + len - 2;
        let known =
            ShortLead::new(&self.rest[..name_end + 2]).map(|lead| Known { lead, name_start, name_end });
        match self.expected.0.get_mut(self.names_read) {
            Some(place) => *place = known,
            None if self.names_read < MAX_EXPECTED => self.expected.0.push(known),
            None => {}
        }
        Some((name_start, name_end))
    }
}

impl<'de> Deserializer<'de> for &mut Object<'de> {
    type Error = GiveUp;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, GiveUp> {
        self.or_give_up(None)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, GiveUp> {
        visitor.visit_map(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Object<'de> {
    type Error = GiveUp;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, GiveUp> {
        if let Some(name) = self.name() {
            let key = seed.deserialize(Name(name)).ok();
            return self.or_give_up(key).map(Some);
        }
        let after =
            after_spaces(self.rest).strip_prefix(b"}").filter(|_| self.names_read > 0 && !self.is_closed);
        (self.rest, self.is_closed) = (self.or_give_up(after)?, true);
        Ok(None)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, GiveUp> {
        seed.deserialize(Field(self))
    }
}

struct Name<'de>(&'de [u8]);

impl<'de> Deserializer<'de> for Name<'de> {
    type Error = GiveUp;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, GiveUp> {
        Err(GiveUp)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GiveUp> {
        visitor.visit_borrowed_bytes(self.0)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

struct Field<'a, 'de>(&'a mut Object<'de>);

type Careful<'de> = serde_json::Deserializer<serde_json::de::StrRead<'de>>;

impl<'de> Field<'_, 'de> {
    fn carefully<T>(
        self,
        read: impl FnOnce(&mut Careful<'de>) -> serde_json::Result<T>,
    ) -> Result<T, GiveUp> {
        let json =
            value_len(self.0.rest, self.0.limits).and_then(|len| str::from_utf8(self.0.take(len)).ok());
        let value = json
            .map(Careful::from_str)
            .and_then(|mut json| read(&mut json).ok().filter(|_| json.end().is_ok()));
        self.0.or_give_up(value)
    }
}

/// Each method first tries the plain values that it lists, which `serde_json` would visit in the same way.
macro_rules! methods {
    ($([$($plain:ident)*] $method:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $kind,)* visitor: V) -> Result<V::Value, GiveUp> {
            $(methods!($plain, self, visitor);)*
            self.carefully(|json| json.$method($($argument,)* visitor))
        }
    )*};
    (integer, $field:ident, $visitor:ident) => {
        // `-0` is a double.
        if let Some((number, len)) = integer($field.0.rest).filter(|&found| found != (0, 2)) {
            $field.0.take(len);
            return if number < 0 { $visitor.visit_i64(number) } else { $visitor.visit_u64(number as u64) };
        }
    };
    (string, $field:ident, $visitor:ident) => {
        if let Some(len) = ascii_string_len($field.0.rest)
            && let Ok(text) = str::from_utf8(&$field.0.rest[1..len - 1])
        {
            $field.0.take(len);
            return $visitor.visit_borrowed_str(text);
        }
    };
}

impl<'de> Deserializer<'de> for Field<'_, 'de> {
    type Error = GiveUp;

    methods! {
        [integer string] deserialize_any();
        [integer] deserialize_i8();
        [integer] deserialize_i16();
        [integer] deserialize_i32();
        [integer] deserialize_i64();
        [integer] deserialize_u8();
        [integer] deserialize_u16();
        [integer] deserialize_u32();
        [integer] deserialize_u64();
        [string] deserialize_str();
        [string] deserialize_string();
        [] deserialize_bool();
        [] deserialize_i128();
        [] deserialize_u128();
        [] deserialize_f32();
        [] deserialize_f64();
        [] deserialize_char();
        [] deserialize_bytes();
        [] deserialize_byte_buf();
        [] deserialize_unit();
        [] deserialize_seq();
        [] deserialize_map();
        [] deserialize_identifier();
        [] deserialize_unit_struct(name: &'static str);
        [] deserialize_tuple(len: usize);
        [] deserialize_tuple_struct(name: &'static str, len: usize);
        [] deserialize_struct(name: &'static str, fields: &'static [&'static str]);
        [] deserialize_enum(name: &'static str, variants: &'static [&'static str]);
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, GiveUp> {
        // Such a name asks `serde_json` for the raw text.
        if name.starts_with('$') {
            return self.carefully(|json| json.deserialize_newtype_struct(name, visitor));
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GiveUp> {
        if !self.0.rest.starts_with(b"null") {
            return visitor.visit_some(self);
        }
        self.0.take(4);
        visitor.visit_none()
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, GiveUp> {
        let len = value_len(self.0.rest, self.0.limits);
        self.0.or_give_up(len).map(|len| self.0.take(len))?;
        visitor.visit_unit()
    }
}

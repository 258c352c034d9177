//! The structure of a serde type. It is stored with the state, so that an upgrade which would lose a field
//! can be refused, and a refusal can name both sides.

use std::fmt;

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::{Deserialize, Serialize};

/// Below this depth, options and collections are traced as empty, which ends a recursive type.
const SHALLOW: usize = 6;
const DEEPEST: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Not known: the type decides what it is from the data.
    #[default]
    Any,
    Plain(String),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<[Shape; 2]>),
    Tuple(Vec<Shape>),
    Struct(Vec<(String, Shape)>),
    Enum(Vec<String>),
}

impl Shape {
    /// Traces `T` by deserializing it from made-up values, as far as it accepts them.
    pub fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::with_signs::<T>();
        shape.forget_signs();
        shape
    }

    /// Signed and unsigned integers are stored alike.
    fn forget_signs(&mut self) {
        match self {
            Self::Plain(name) if name == "unsigned" => "integer".clone_into(name),
            Self::Optional(inner) | Self::List(inner) => inner.forget_signs(),
            Self::Map(parts) => parts.iter_mut().for_each(Self::forget_signs),
            Self::Tuple(parts) => parts.iter_mut().for_each(Self::forget_signs),
            Self::Struct(fields) => fields.iter_mut().for_each(|(_, field)| field.forget_signs()),
            Self::Any | Self::Plain(_) | Self::Enum(_) => {}
        }
    }

    pub(crate) fn with_signs<T: DeserializeOwned>() -> Self {
        let mut shape = Self::Any;
        let _ = T::deserialize(Tracer { shape: &mut shape, depth: 0 });
        shape
    }

    /// A field of this shape that `newer` has no place for, and would silently drop.
    pub fn field_lost_in<'a>(&'a self, newer: &Self) -> Option<&'a str> {
        let first_lost =
            |old: &'a [Self], new: &[Self]| old.iter().zip(new).find_map(|(a, b)| a.field_lost_in(b));
        match (self, newer) {
            (Self::Struct(old), Self::Struct(new)) => {
                old.iter().find_map(|(name, shape)| match new.iter().find(|(other, _)| other == name) {
                    Some((_, newer)) => shape.field_lost_in(newer),
                    None => Some(name.as_str()),
                })
            }
            (Self::Optional(old), Self::Optional(new)) | (Self::List(old), Self::List(new)) => {
                old.field_lost_in(new)
            }
            (Self::Optional(old), new) => old.field_lost_in(new),
            (old, Self::Optional(new)) => old.field_lost_in(new),
            (Self::Map(old), Self::Map(new)) => first_lost(&old[..], &new[..]),
            (Self::Tuple(old), Self::Tuple(new)) => first_lost(old, new),
            _ => None,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |parts: Vec<String>| parts.join(", ");
        match self {
            Self::Any => f.write_str("any"),
            Self::Plain(name) => f.write_str(name),
            Self::Optional(inner) => write!(f, "optional<{inner}>"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Map(pair) => write!(f, "map<{}, {}>", pair[0], pair[1]),
            Self::Tuple(items) => write!(f, "({})", join(items.iter().map(Self::to_string).collect())),
            Self::Struct(fields) => {
                write!(
                    f,
                    "{{ {} }}",
                    join(fields.iter().map(|(name, shape)| format!("{name}: {shape}")).collect())
                )
            }
            Self::Enum(variants) => f.write_str(&variants.join(" | ")),
        }
    }
}

struct Tracer<'a> {
    shape: &'a mut Shape,
    depth: usize,
}

/// Hands out one tracer for each of `shapes`: as a sequence, or as a map's keys and values in turn.
struct Parts<'a> {
    shapes: std::slice::IterMut<'a, Shape>,
    depth: usize,
}

impl Tracer<'_> {
    /// Traces `count` parts through `visit`, and records what `assemble` makes of them even if that fails.
    fn parts<T>(
        self,
        count: usize,
        visit: impl FnOnce(Parts<'_>) -> Result<T, Error>,
        assemble: impl FnOnce(Vec<Shape>) -> Shape,
    ) -> Result<T, Error> {
        if self.depth > DEEPEST {
            return Err(de::Error::custom("the type is recursive"));
        }
        let mut shapes = vec![Shape::Any; count];
        let result = visit(Parts { shapes: shapes.iter_mut(), depth: self.depth + 1 });
        *self.shape = assemble(shapes);
        result
    }

    fn sample_size(&self) -> usize {
        usize::from(self.depth < SHALLOW)
    }
}

fn only(mut shapes: Vec<Shape>) -> Box<Shape> {
    Box::new(shapes.pop().unwrap_or_default())
}

macro_rules! plain {
    ($($method:ident: $name:literal, $visit:ident($($sample:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.shape = Shape::Plain($name.to_owned());
            visitor.$visit($($sample)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    plain! {
        deserialize_bool: "bool", visit_bool(true);
        deserialize_i8: "integer", visit_i8(1);
        deserialize_i16: "integer", visit_i16(1);
        deserialize_i32: "integer", visit_i32(1);
        deserialize_i64: "integer", visit_i64(1);
        deserialize_i128: "i128", visit_i128(1);
        deserialize_u8: "unsigned", visit_u8(1);
        deserialize_u16: "unsigned", visit_u16(1);
        deserialize_u32: "unsigned", visit_u32(1);
        deserialize_u64: "unsigned", visit_u64(1);
        deserialize_u128: "u128", visit_u128(1);
        deserialize_f32: "f32", visit_f32(1.0);
        deserialize_f64: "f64", visit_f64(1.0);
        deserialize_char: "string", visit_char('a');
        deserialize_str: "string", visit_str("");
        deserialize_string: "string", visit_str("");
        deserialize_identifier: "string", visit_str("");
        deserialize_bytes: "bytes", visit_bytes(&[]);
        deserialize_byte_buf: "bytes", visit_bytes(&[]);
        deserialize_unit: "()", visit_unit();
        deserialize_ignored_any: "any", visit_unit();
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(1)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let count = self.sample_size();
        let visit = |mut parts: Parts<'_>| match parts.next() {
            Some(inner) => visitor.visit_some(inner),
            None => visitor.visit_none(),
        };
        self.parts(count, visit, |shapes| Shape::Optional(only(shapes)))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        let assemble = |shapes| match name {
            "Timestamp" | "Span" | "Row" => Shape::Plain(name.to_lowercase()),
            _ => *only(shapes),
        };
        self.parts(1, |mut parts| visitor.visit_newtype_struct(parts.require()?), assemble)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let count = self.sample_size();
        self.parts(count, |parts| visitor.visit_seq(parts), |shapes| Shape::List(only(shapes)))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.parts(len, |parts| visitor.visit_seq(parts), Shape::Tuple)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let count = 2 * self.sample_size();
        let assemble = |shapes: Vec<Shape>| Shape::Map(shapes.try_into().unwrap_or_default());
        self.parts(count, |parts| visitor.visit_map(parts), assemble)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let assemble =
            |shapes| Shape::Struct(fields.iter().map(|&name| name.to_owned()).zip(shapes).collect());
        self.parts(fields.len(), |parts| visitor.visit_seq(parts), assemble)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let assemble = |_| Shape::Enum(variants.iter().map(|&name| name.to_owned()).collect());
        self.parts(1, |mut parts| visitor.visit_enum(parts.require()?), assemble)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'a> Parts<'a> {
    fn next(&mut self) -> Option<Tracer<'a>> {
        self.shapes.next().map(|shape| Tracer { shape, depth: self.depth })
    }

    fn require(&mut self) -> Result<Tracer<'a>, Error> {
        self.next().ok_or_else(|| de::Error::custom("no part is left"))
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next().map(|tracer| seed.deserialize(tracer)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.require()?)
    }
}

impl<'de> de::EnumAccess<'de> for Tracer<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(0_u32))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Tracer<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        de::Deserializer::deserialize_tuple(self, len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        de::Deserializer::deserialize_tuple(self, fields.len(), visitor)
    }
}

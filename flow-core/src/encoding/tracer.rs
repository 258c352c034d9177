//! Learns about a serde type by deserializing it from made-up values.

use std::cell::{Cell, RefCell};

use serde::de;
use serde::de::value::Error;
use serde::de::{DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::shape::Shape;

/// Below this depth, options and collections are traced as empty, which ends a recursive type.
const SHALLOW: usize = 6;
const DEEPEST: usize = 32;
const MAX_SAMPLES: usize = 256;

pub(crate) fn shape<T: DeserializeOwned>() -> Shape {
    let mut shape = Shape::Any;
    let _ = T::deserialize(Tracer { shape: &mut shape, depth: 0, choices: &Choices::default() });
    shape
}

pub(crate) struct Samples<T> {
    /// One with the usual choice everywhere, and one for each other choice in any one place.
    pub(crate) values: Vec<T>,
    /// Whether the type has a hash map or a hash set in it.
    pub(crate) has_unordered: bool,
    /// Whether a part of it decides what it is from the data, as an untagged enum does.
    pub(crate) has_untagged: bool,
}

pub(crate) fn samples<T: DeserializeOwned>() -> Samples<T> {
    let mut samples = Samples { values: Vec::new(), has_unordered: false, has_untagged: false };
    let mut trace = |unusual| {
        let choices = Choices { unusual, ..Choices::default() };
        let value = T::deserialize(Tracer { shape: &mut Shape::Any, depth: 0, choices: &choices });
        samples.values.extend(value.ok());
        samples.has_unordered |= choices.saw_unordered.get();
        samples.has_untagged |= choices.saw_untagged.get();
        choices.offered.into_inner()
    };
    let places = trace(None).into_iter().enumerate();
    let others = places.flat_map(|(place, count)| (1..count).map(move |choice| (place, choice)));
    others.take(MAX_SAMPLES).for_each(|other| drop(trace(Some(other))));
    samples
}

/// Decides which value a trace makes up: with or without an option's content, which variant, and so on.
#[derive(Default)]
struct Choices {
    /// The one place that does not take the first choice, and the choice that it takes.
    unusual: Option<(usize, usize)>,
    /// How many choices each place has had so far.
    offered: RefCell<Vec<usize>>,
    saw_unordered: Cell<bool>,
    saw_untagged: Cell<bool>,
}

impl Choices {
    fn choose(&self, count: usize) -> usize {
        let mut offered = self.offered.borrow_mut();
        offered.push(count);
        self.unusual.filter(|(place, _)| place + 1 == offered.len()).map_or(0, |(_, choice)| choice)
    }

    fn note_collection<T>(&self) {
        let name = std::any::type_name::<T>().split('<').next().unwrap_or_default();
        self.saw_unordered.update(|seen| seen || name.ends_with("HashMap") || name.ends_with("HashSet"));
    }
}

struct Tracer<'a> {
    shape: &'a mut Shape,
    depth: usize,
    choices: &'a Choices,
}

/// Hands out one tracer for each of `shapes`: as a sequence, or as a map's keys and values in turn.
struct Parts<'a> {
    shapes: std::slice::IterMut<'a, Shape>,
    depth: usize,
    choices: &'a Choices,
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
        let result = visit(Parts { shapes: shapes.iter_mut(), depth: self.depth + 1, choices: self.choices });
        *self.shape = assemble(shapes);
        result
    }

    fn sample_size(&self) -> usize {
        usize::from(self.depth < SHALLOW && self.choices.choose(2) == 0)
    }
}

fn only(mut shapes: Vec<Shape>) -> Box<Shape> {
    Box::new(shapes.pop().unwrap_or_default())
}

macro_rules! plain {
    ($($method:ident: $name:literal, $visit:ident($($samples:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.shape = Shape::Plain($name.to_owned());
            visitor.$visit($($samples[self.choices.choose($samples.len())])?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    plain! {
        deserialize_bool: "bool", visit_bool([true, false]);
        deserialize_i8: "integer", visit_i8([1, 0]);
        deserialize_i16: "integer", visit_i16([1, 0]);
        deserialize_i32: "integer", visit_i32([1, 0]);
        deserialize_i64: "integer", visit_i64([1, 0]);
        deserialize_i128: "i128", visit_i128([1, 0]);
        deserialize_u8: "unsigned", visit_u8([1, 0]);
        deserialize_u16: "unsigned", visit_u16([1, 0]);
        deserialize_u32: "unsigned", visit_u32([1, 0]);
        deserialize_u64: "unsigned", visit_u64([1, 0]);
        deserialize_u128: "u128", visit_u128([1, 0]);
        deserialize_f32: "f32", visit_f32([1.0, 0.0]);
        deserialize_f64: "f64", visit_f64([1.0, 0.0]);
        deserialize_char: "string", visit_char(['a']);
        deserialize_str: "string", visit_str(["", "a"]);
        deserialize_string: "string", visit_str(["", "a"]);
        deserialize_identifier: "string", visit_str(["", "a"]);
        deserialize_bytes: "bytes", visit_bytes([b""]);
        deserialize_byte_buf: "bytes", visit_bytes([b""]);
        deserialize_unit: "()", visit_unit();
        deserialize_ignored_any: "any", visit_unit();
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.choices.saw_untagged.set(true);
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
            _ if let Some(own) = name.strip_prefix("flow::") => Shape::Plain(own.to_owned()),
            _ => *only(shapes),
        };
        self.parts(1, |mut parts| visitor.visit_newtype_struct(parts.require()?), assemble)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.choices.note_collection::<V::Value>();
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
        self.choices.note_collection::<V::Value>();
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
        let index = self.choices.choose(variants.len()) as u32;
        self.parts(1, |mut parts| visitor.visit_enum(Variant { index, content: parts.require()? }), assemble)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'a> Parts<'a> {
    fn next(&mut self) -> Option<Tracer<'a>> {
        self.shapes.next().map(|shape| Tracer { shape, depth: self.depth, choices: self.choices })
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

struct Variant<'a> {
    index: u32,
    content: Tracer<'a>,
}

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Tracer<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Tracer<'a>), Error> {
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(self.index))?, self.content))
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

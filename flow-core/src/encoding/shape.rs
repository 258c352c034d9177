//! The structure of a serde type. It is stored with the state, so that an upgrade which would lose a field
//! can be refused, and a refusal can name both sides.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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
        super::tracer::shape::<T>()
    }

    /// Whether values may have fields that it does not show, so that only the data can tell if one would be lost.
    pub fn hides_fields(&self) -> bool {
        match self {
            Self::Any | Self::Enum(_) => true,
            Self::Plain(_) => false,
            Self::Optional(inner) | Self::List(inner) => inner.hides_fields(),
            Self::Map(parts) => parts.iter().any(Self::hides_fields),
            Self::Tuple(parts) => parts.iter().any(Self::hides_fields),
            Self::Struct(fields) => fields.iter().any(|(_, field)| field.hides_fields()),
        }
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

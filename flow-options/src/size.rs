//! A number of bytes, as people write it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

const UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1000),
    ("B", 1),
];

/// A positive number of bytes: `4096`, `64KiB`, `1.5GB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(#[doc(hidden)] pub usize);

/// Text that is not a [`Size`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a size: write a number above zero and B, KiB, MiB or GiB, as in 256MiB")]
pub struct SizeError {
    text: String,
}

impl Size {
    /// The number of bytes.
    pub fn bytes(self) -> usize {
        self.0
    }
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale = UNITS
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(if unit.is_empty() { "B" } else { unit.trim() }));
        let bytes =
            scale.zip(number.trim().parse::<f64>().ok()).map(|((_, scale), number)| number * *scale as f64);
        bytes
            .filter(|bytes| (1.0..1e18).contains(bytes))
            .map(|bytes| Self(bytes as usize))
            .ok_or_else(|| SizeError { text: text.to_owned() })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) =
            UNITS.into_iter().find(|(_, scale)| (self.0 as u64).is_multiple_of(*scale)).ok_or(fmt::Error)?;
        write!(f, "{} {unit}", self.0 as u64 / scale)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

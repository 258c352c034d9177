//! A number of bytes, as people write it.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};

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
        text.parse::<ByteSize>()
            .ok()
            .filter(|size| (1..ByteSize::eb(1).as_u64()).contains(&size.as_u64()))
            .map(|size| Self(size.as_u64() as usize))
            .ok_or_else(|| SizeError { text: text.to_owned() })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0 as u64).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

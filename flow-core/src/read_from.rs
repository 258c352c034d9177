//! A place from which to read a source again.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Timestamp};

/// Where a source goes on, in place of where its checkpoint has it.
///
/// As text it is `start`, a timestamp, or `PARTITION@OFFSET` with commas between several.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadFrom {
    /// The first record that each partition still has.
    Start,
    /// Each partition's first record at or after this time.
    Time(Timestamp),
    /// An offset for each of these partitions. The others stay where they are.
    Offsets(BTreeMap<String, u64>),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{text}` is not `start`, a time such as 2026-01-31T09:30:00Z, or offsets such as payments/0@1200,payments/1@80"
)]
struct Malformed {
    text: String,
}

impl FromStr for ReadFrom {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let offset = |part: &str| {
            let (partition, offset) = part.rsplit_once('@')?;
            Some((partition.to_owned(), offset.parse().ok()?))
        };
        let place = match text {
            "start" => Some(Self::Start),
            _ if text.contains('@') => text.split(',').map(offset).collect::<Option<_>>().map(Self::Offsets),
            _ => text.parse().ok().map(Self::Time),
        };
        place.ok_or_else(|| Error::invalid(Malformed { text: text.to_owned() }))
    }
}

impl fmt::Display for ReadFrom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Time(time) => time.fmt(f),
            Self::Offsets(offsets) => {
                let each: Vec<_> =
                    offsets.iter().map(|(partition, offset)| format!("{partition}@{offset}")).collect();
                f.write_str(&each.join(","))
            }
        }
    }
}

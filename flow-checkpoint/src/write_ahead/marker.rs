//! How far a sink's output has got.

use std::fmt;
use std::str::FromStr;

use flow_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// How far a [`WriteAheadSink`](super::WriteAheadSink)'s output has got. Store it as its text, which later releases can parse.
// All batches before this worker's of this checkpoint have arrived, and so many bytes of that one. Batches are committed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Marker {
    pub(super) checkpoint: u64,
    pub(super) worker: u64,
    pub(super) bytes: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a marker that this release can read; use the release that wrote it")]
struct Unreadable {
    text: String,
}

impl Marker {
    /// The newest checkpoint of which output may have arrived. It is zero until there is any.
    pub fn checkpoint(self) -> u64 {
        self.checkpoint
    }

    /// Past all the batches of `checkpoint`.
    pub(super) fn after(checkpoint: u64) -> Self {
        Self { checkpoint, worker: u32::MAX.into(), bytes: 0 }
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1-{}-{}-{}", self.checkpoint, self.worker, self.bytes)
    }
}

impl FromStr for Marker {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers: Option<Vec<u64>> = text
            .strip_prefix("v1-")
            .and_then(|rest| rest.split('-').map(|number| number.parse().ok()).collect());
        match numbers.as_deref() {
            Some(&[checkpoint, worker, bytes]) => Ok(Self { checkpoint, worker, bytes }),
            _ => Err(Error::new(ErrorKind::Damaged, Unreadable { text: text.chars().take(80).collect() })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens_and_a_later_version_is_refused() {
        let marker: Marker = "v1-3-1-272".parse().unwrap();
        assert_eq!(marker, Marker { checkpoint: 3, worker: 1, bytes: 272 });
        assert_eq!(marker.to_string(), "v1-3-1-272");
        flow_testkit::assert_mentions(
            "v2-3-1-272".parse::<Marker>().unwrap_err(),
            &["this release can read"],
        );
    }
}

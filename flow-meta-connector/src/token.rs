//! The progress of a sync.

use std::fmt;

use flow_connector_kafka::engine::Offsets;

use crate::error::Fault;
use crate::{ConnectorObject, Result};

const VERSION: &str = "1";

/// The next offset of each partition. Store its text, `1:TOPIC:0=8,1=3`, and make it from that again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyncToken(String);

impl SyncToken {
    /// Of two offsets for a partition, the later given counts.
    pub(crate) fn new<'a>(topic: &str, offsets: impl Iterator<Item = (&'a i32, &'a i64)>) -> Self {
        let offsets: Offsets = offsets.map(|(&partition, &offset)| (partition, offset)).collect();
        let pairs: Vec<_> =
            offsets.iter().map(|(partition, offset)| format!("{partition}={offset}")).collect();
        Self(format!("{VERSION}:{topic}:{}", pairs.join(",")))
    }

    pub(crate) fn offsets_in(&self, topic: &str) -> Result<Offsets> {
        let pair = |text: &str| {
            let (partition, offset) = text.split_once('=')?;
            Some((partition.parse().ok()?, offset.parse().ok()?))
                .filter(|&(partition, offset)| partition >= 0 && offset >= 0)
        };
        let offsets = self
            .0
            .strip_prefix(&format!("{VERSION}:{topic}:"))
            .and_then(|pairs| pairs.split(',').map(pair).collect());
        offsets.ok_or_else(|| Fault::Token { token: self.0.clone(), topic: topic.to_owned() }.into())
    }
}

/// The text is checked when the token is used.
impl From<&str> for SyncToken {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for SyncToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One object of a sync.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SyncDelta {
    /// The object.
    pub object: ConnectorObject,
    /// Where to go on from once it is handled.
    pub token: SyncToken,
}

//! A partition's name, and a place in it.

use flow_core::engine::codec;
use serde::{Deserialize, Serialize};

use crate::error::KafkaFault;

const VERSION: u8 = 2;

/// Stored as the version's byte, then JSON.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) next: i64,
    /// Where a bounded read ends.
    pub(super) end: Option<i64>,
    /// Tells the topic from a later one of its name. Version 1 has none, nor have brokers before Kafka 2.8.
    pub(super) topic_id: Option<u128>,
    /// The leader's epoch at the offset before `next`, by which a broker can tell that its log was truncated since.
    pub(super) leader_epoch: Option<i32>,
}

impl Position {
    pub(super) fn to_bytes(self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, &self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, KafkaFault> {
        (1..=VERSION)
            .find_map(|version| codec::from_versioned_json(version, bytes))
            .ok_or(KafkaFault::Unreadable { what: "a position in a topic" })
    }
}

pub(super) fn name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

pub(super) fn parts_of(name: &str) -> Result<(&str, i32), KafkaFault> {
    name.rsplit_once('/')
        .and_then(|(topic, partition)| Some((topic, partition.parse().ok()?)))
        .ok_or(KafkaFault::Unreadable { what: "a partition's name" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_open_and_a_later_version_is_refused() -> flow_core::Fallible {
        let sample = b"\x02{\"next\":7,\"end\":null,\"topic_id\":170141183460469231731687303715884105729,\"leader_epoch\":3}";
        let Position { topic_id, leader_epoch, .. } = Position::from_bytes(sample)?;
        assert_eq!((topic_id, leader_epoch), (Some(1 << 127 | 1), Some(3)));
        let Position { next, end, .. } = Position::from_bytes(b"\x01{\"next\":7,\"end\":9}")?;
        assert_eq!((next, end), (7, Some(9)));
        flow_testkit::assert_mentions(
            Position::from_bytes(b"\x03{\"next\":7}").unwrap_err(),
            &["cannot read"],
        );
        Ok(())
    }
}

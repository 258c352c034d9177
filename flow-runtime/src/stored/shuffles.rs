//! What a slot's checkpoint holds of its shuffles.

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredInbound {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub(crate) position: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) shuffles: Vec<StoredShuffle>,
    /// By slot: how far it has said that the tables of `revision` are loaded.
    #[prost(uint32, repeated, tag = "3")]
    pub(crate) loaded: Vec<u32>,
    #[prost(uint32, tag = "4")]
    pub(crate) revision: u32,
}

/// What a slot has sent through one shuffle. A restore has no use for it, but a savepoint does.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredOutbound {
    #[prost(fixed64, tag = "1")]
    pub(crate) shuffle: u64,
    /// By slot: the last frame with a row or a mark. Each run begins with a mark for all.
    #[prost(message, repeated, tag = "2")]
    pub(crate) last_frames: Vec<FrameId>,
}

/// Where a frame comes among those of its sender and shuffle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub(crate) struct FrameId {
    #[prost(uint64, tag = "1")]
    pub(crate) checkpoint: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) index: u64,
}

impl StoredInbound {
    /// Disowns all watermarks that were sent before `revision`, as a change of a shuffle's sources does.
    pub(crate) fn reset_watermarks(&mut self, revision: u32) {
        for shuffle in self.shuffles.iter_mut().filter(|shuffle| shuffle.sources_since < revision) {
            shuffle.senders.iter_mut().for_each(|sender| (sender.watermark, sender.idle) = (i64::MIN, false));
            shuffle.sources_since = revision;
        }
    }

    pub(crate) fn has_watermark_after(&self, time: flow_core::Timestamp) -> bool {
        let mut senders = self.shuffles.iter().flat_map(|shuffle| &shuffle.senders);
        senders.any(|sender| sender.watermark > time.as_millis() && sender.watermark != i64::MAX)
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredShuffle {
    #[prost(fixed64, tag = "1")]
    pub(crate) id: u64,
    /// By slot.
    #[prost(message, repeated, tag = "2")]
    pub(crate) senders: Vec<Sender>,
    /// A hash of the names of the sources that feed it, and the revision that brought those.
    #[prost(fixed64, tag = "3")]
    pub(crate) sources: u64,
    #[prost(uint32, tag = "4")]
    pub(crate) sources_since: u32,
}

/// What has been heard from one slot. One that is silent is waited for, however long that takes.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Sender {
    #[prost(sint64, tag = "1")]
    pub(crate) watermark: i64,
    #[prost(bool, tag = "2")]
    pub(crate) idle: bool,
    /// Those of its last frame.
    #[prost(uint64, tag = "3")]
    pub(crate) checkpoint: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) index: u64,
}

/// The name of the sink and of the task that all shuffles of a slot share.
pub(crate) const SHUFFLE: &str = "(shuffle)";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() -> flow_core::Fallible {
        let sample = b"\x0a\x01p\x12\x1e\x09\x07\0\0\0\0\0\0\0\x12\x08\x08\x0c\x10\x01\x18\x03\x20\x04\x19\x08\0\0\0\0\0\0\0\x20\x01";
        let senders = vec![Sender { watermark: 6, idle: true, checkpoint: 3, index: 4 }];
        let stored = StoredInbound {
            position: Some(b"p".to_vec()),
            shuffles: vec![StoredShuffle { id: 7, senders, sources: 8, sources_since: 1 }],
            ..StoredInbound::default()
        };
        assert_eq!(<StoredInbound as prost::Message>::decode(&sample[..])?, stored);
        Ok(())
    }

    #[test]
    fn the_sample_of_what_was_sent_opens() -> flow_core::Fallible {
        let sample = b"\x09\x07\0\0\0\0\0\0\0\x12\x04\x08\x03\x10\x04";
        let stored = StoredOutbound { shuffle: 7, last_frames: vec![FrameId { checkpoint: 3, index: 4 }] };
        assert_eq!(<StoredOutbound as prost::Message>::decode(&sample[..])?, stored);
        Ok(())
    }
}

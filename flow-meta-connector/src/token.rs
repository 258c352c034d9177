//! The progress of a sync.

use std::fmt;

use flow_connector_kafka::engine::Offsets;

use crate::Result;
use crate::error::Fault;

/// The next offset of each partition, and the topic's id. Store its text, and make it from that again.
#[derive(Debug, Clone)]
pub struct SyncToken {
    text: String,
    has_more: bool,
}

/// What a token's text says.
pub(crate) struct Progress {
    /// Version 1 has none, nor have brokers before Kafka 2.8.
    pub(crate) topic_id: Option<u128>,
    pub(crate) offsets: Offsets,
}

impl SyncToken {
    /// Whether the sync that gave it had yet to read some of the records that it saw at its start. If so, go on at once.
    ///
    /// This is no part of its text, and two tokens with one text are equal.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    pub(crate) fn new(topic: &str, progress: &Progress, has_more: bool) -> Self {
        let id = progress.topic_id.map(|id| format!("{id:x}")).unwrap_or_default();
        let pairs: Vec<_> =
            progress.offsets.iter().map(|(partition, offset)| format!("{partition}={offset}")).collect();
        Self { text: format!("2:{topic}:{id}:{}", pairs.join(",")), has_more }
    }

    pub(crate) fn progress_in(&self, topic: &str) -> Result<Progress> {
        parse(&self.text, topic)
            .ok_or_else(|| Fault::Token { token: self.text.clone(), topic: topic.to_owned() }.into())
    }
}

fn parse(text: &str, topic: &str) -> Option<Progress> {
    let (topic_id, pairs) = match text.split(':').collect::<Vec<_>>()[..] {
        ["1", own, pairs] | ["2", own, "", pairs] if own == topic => (None, pairs),
        ["2", own, id, pairs] if own == topic => (Some(u128::from_str_radix(id, 16).ok()?), pairs),
        _ => return None,
    };
    let pair = |text: &str| {
        let (partition, offset) = text.split_once('=')?;
        Some((partition.parse().ok()?, offset.parse().ok()?))
            .filter(|&(partition, offset)| partition >= 0 && offset >= 0)
    };
    Some(Progress { topic_id, offsets: pairs.split(',').map(pair).collect::<Option<_>>()? })
}

/// The text is checked when the token is used.
impl From<&str> for SyncToken {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), has_more: false }
    }
}

impl fmt::Display for SyncToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for SyncToken {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for SyncToken {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_each_version_opens() -> Result<()> {
        for (sample, topic_id) in
            [("1:in:0=8,1=3", None), ("2:in:ff01:0=8,1=3", Some(0xff01)), ("2:in::0=8,1=3", None)]
        {
            let progress = SyncToken::from(sample).progress_in("in")?;
            assert_eq!((progress.topic_id, progress.offsets), (topic_id, [(0, 8), (1, 3)].into()));
        }
        Ok(())
    }
}

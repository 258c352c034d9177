//! Which records the topic has now, and whether a position still leads to them.

use flow_connector_kafka::engine::{Offsets, TopicReader};

use crate::Result;
use crate::error::Fault;
use crate::settings::Settings;

pub(crate) struct Extent {
    pub(crate) firsts: Offsets,
    pub(crate) ends: Offsets,
}

/// Records that were deleted from a partition before they were read.
#[derive(Clone, Copy)]
pub(crate) struct Gap {
    pub(crate) partition: i32,
    pub(crate) from: i64,
    /// The first that is left.
    pub(crate) first: i64,
}

impl Extent {
    pub(crate) fn of(reader: &TopicReader, partitions: &[i32]) -> Result<Self> {
        Ok(Self { firsts: reader.firsts(partitions)?, ends: reader.ends(partitions)? })
    }

    /// A partition that `positions` lacks counts as unread.
    pub(crate) fn gap_after(&self, positions: &Offsets, reader: &TopicReader) -> Result<Option<Gap>> {
        let gap = |(&partition, &first): (&i32, &i64)| {
            let from = positions.get(&partition).copied().unwrap_or(0);
            (from < first).then_some(Gap { partition, from, first })
        };
        let Some(gap) = self.firsts.iter().find_map(gap) else { return Ok(None) };
        // Compaction alone removes only versions that a later record has replaced.
        let is_only_compacted =
            reader.topic_settings()?.get("cleanup.policy").is_some_and(|policy| policy == "compact");
        Ok((!is_only_compacted).then_some(gap))
    }

    /// A partition that ends before its position, with that position.
    pub(crate) fn overshot_by(&self, positions: &Offsets) -> Option<(i32, i64)> {
        let is_past =
            |(partition, offset): &(i32, i64)| self.ends.get(partition).is_some_and(|end| offset > end);
        positions.iter().map(|(&partition, &offset)| (partition, offset)).find(is_past)
    }

    /// For each partition: its position, or its first record if that is later or it has none.
    pub(crate) fn starts(&self, positions: &Offsets) -> Offsets {
        let start = |(&partition, &first): (&i32, &i64)| {
            (partition, positions.get(&partition).map_or(first, |&at| at.max(first)))
        };
        self.firsts.iter().map(start).collect()
    }
}

/// Where the group's offsets lead.
pub(crate) struct GroupStart {
    pub(crate) starts: Offsets,
    pub(crate) ends: Offsets,
    /// The offsets that were past the end, and were moved there.
    pub(crate) repaired: Offsets,
}

impl GroupStart {
    /// A partition for which the group has no offset starts at its first record.
    pub(crate) fn find(settings: &Settings, reader: &TopicReader, partitions: &[i32]) -> Result<Self> {
        let topic = settings.topic();
        // The group first: another reader may commit meanwhile, and must not seem to be past the end.
        let committed = reader.committed(partitions)?;
        let extent = Extent::of(reader, partitions)?;
        let wanted = extent.firsts.clone().into_iter().chain(committed).collect();
        if let Some(Gap { partition, from, first }) = extent.gap_after(&wanted, reader)? {
            return Err(Fault::GroupBehind { topic: topic.to_owned(), partition, from, first }.into());
        }
        let mut starts = extent.starts(&wanted);
        let mut repaired = Offsets::new();
        for ((&partition, start), &end) in starts.iter_mut().zip(extent.ends.values()) {
            if *start > end && settings.configuration.repairs_offsets() {
                tracing::warn!("offset {start} is past the end of {topic}/{partition}, so it moves to {end}");
                *start = end;
                repaired.insert(partition, end);
            } else if *start > end {
                tracing::warn!(
                    "offset {start} is past the end of {topic}/{partition}, which is {end}; `checkOffsetValue` would move it"
                );
            }
        }
        Ok(Self { starts, ends: extent.ends, repaired })
    }
}

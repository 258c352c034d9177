//! Which records the topic has now, and whether a position still leads to them.

use flow_connector_kafka::engine::{Offsets, TopicReader};

use crate::Result;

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

    /// A partition that `positions` lacks counts as unread. Compaction leaves a partition's first offset where it is.
    pub(crate) fn gap_after(&self, positions: &Offsets) -> Option<Gap> {
        let gap = |(&partition, &first): (&i32, &i64)| {
            let from = positions.get(&partition).copied().unwrap_or(0);
            (from < first).then_some(Gap { partition, from, first })
        };
        self.firsts.iter().find_map(gap)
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

/// The group's offsets or, where it has none, the first records; and the extent.
pub(crate) fn group_offsets(reader: &TopicReader, partitions: &[i32]) -> Result<(Offsets, Extent)> {
    // The group first: another reader may commit meanwhile, and must not seem to be past the end.
    let committed = reader.committed(partitions)?;
    let extent = Extent::of(reader, partitions)?;
    Ok((extent.firsts.clone().into_iter().chain(committed).collect(), extent))
}

//! A source of rows that the plan itself holds.

use std::sync::Arc;

use flow_core::engine::codec;
use flow_core::{Fallible, Fetch, Partition, Progress, Row, Source, SourceContext};

const POSITION_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
#[error("its position is damaged, or a later release has stored it")]
struct UnknownPosition;

pub(super) struct Values(pub(super) Arc<[Row]>);

impl Source for Values {
    type Record = Row;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok(Vec::from_iter((!self.0.is_empty()).then(|| "rows".to_owned())))
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<Row>>> {
        let stored = |bytes| codec::from_versioned_json(POSITION_VERSION, bytes).ok_or(UnknownPosition);
        let next = context.position().map_or(Ok(0), stored)?;
        Ok(Box::new(Reading { rows: self.0.clone(), next }))
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn for_slot(&self, slot: flow_core::Slot) -> Option<Self> {
        Some(Self(if slot.owns(0) { self.0.clone() } else { Arc::default() }))
    }
}

struct Reading {
    rows: Arc<[Row]>,
    next: usize,
}

impl Partition<Row> for Reading {
    fn poll(&mut self, fetch: &mut Fetch<'_, Row>) -> Fallible<Progress> {
        while !fetch.is_full() {
            let Some(row) = self.rows.get(self.next) else { return Ok(Progress::Finished) };
            self.next += 1;
            fetch.push(row.clone(), super::calc::weight(row), &self.next)?;
        }
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        codec::to_versioned_json(POSITION_VERSION, &self.next)
    }
}

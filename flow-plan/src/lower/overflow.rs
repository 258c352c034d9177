//! Where a window keeps the bulk of a large `count(DISTINCT)` or `list`.
//!
//! Values are only ever appended, in chunks, since looking each one up would read a page for every row. Distinct values are
//! later dealt to buckets by their hash, so that repeats can be removed, and the rest counted, a bucket at a time.

use std::collections::BTreeSet;

use flow_core::{Key, KeyContext, MapState, Result, Timestamp, Value};
use flow_operators::Overflow;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::accumulators::Aggregators;
use flow_expr::engine::Cell;

/// A cell sheds its values once it has so many, or they take about so many bytes.
const CELL_VALUES: usize = 1024;
const CELL_BYTES: usize = 64 << 10;
const BUCKETS: u16 = 256;
/// The "bucket" of chunks that have not been dealt yet, and of all those of a list.
const LOG: u16 = BUCKETS;
const LOG_CHUNKS: u64 = 16;

/// A part, a bucket, and a chunk's number in that.
type Place = (u64, u16, u64);
type Cells = SmallVec<[Cell; 2]>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Chunk {
    values: Vec<Value>,
    /// In a list, each value's.
    times: Vec<Timestamp>,
    /// How many values the bucket had when it was last rid of repeats.
    distinct: usize,
    /// How many values the bucket has up to here.
    total: usize,
}

pub(super) struct Chunks {
    pub(super) aggregators: Aggregators,
    pub(super) chunks: MapState<Place, Chunk>,
}

fn bucket_of(value: &Value) -> u16 {
    match value {
        // All of these are one value, whatever their bits.
        Value::Double(number) if number.is_nan() || *number == 0.0 => 0,
        _ => Key::of_values(std::iter::once(value)).group(BUCKETS),
    }
}

fn is_large(cell: &Cell) -> bool {
    let (len, sample) = match cell {
        Cell::Parted(parted) => return is_large(&parted.1),
        Cell::Distinct(values) => (values.len(), values.last()),
        Cell::List(values) => (values.len(), values.last().map(|(_, value)| value)),
        _ => return false,
    };
    len >= CELL_VALUES || sample.is_some_and(|value| len * value.heap_size() >= CELL_BYTES)
}

impl Overflow<Cells> for Chunks {
    #[inline]
    fn is_large(&self, cells: &Cells) -> bool {
        cells.iter().any(is_large)
    }

    fn shed(&self, cells: &mut Cells, ctx: &mut KeyContext) -> Result<()> {
        for cell in cells.iter_mut().filter(|cell| is_large(cell)) {
            let (mut parts, rest) = take_apart(cell);
            if parts.is_empty() {
                parts.push(self.chunks.last(ctx)?.map_or(0, |((part, ..), _)| part + 1));
            }
            // Values that are tied in time keep their order only if later ones go to the last part.
            let part = parts[parts.len() - 1];
            match rest {
                Cell::List(items) => {
                    for some in items.chunks(CELL_VALUES) {
                        let (times, values) = some.iter().cloned().unzip();
                        self.append(part, LOG, values, times, ctx)?;
                    }
                }
                Cell::Distinct(values) => self.add_distinct(part, values.into_iter().collect(), ctx)?,
                _ => {}
            }
            *cell = Cell::Parted(Box::new((parts, Cell::EMPTY)));
        }
        Ok(())
    }

    fn gather(&self, cells: &mut Cells, ctx: &mut KeyContext) -> Result<()> {
        for (cell, (aggregator, _)) in
            cells.iter_mut().zip(&*self.aggregators).filter(|(cell, _)| matches!(cell, Cell::Parted(_)))
        {
            let (parts, rest) = take_apart(cell);
            *cell = if aggregator.is_list() {
                self.list(&parts, rest, ctx)?
            } else {
                self.count(&parts, rest, ctx)?
            };
        }
        Ok(())
    }

    #[inline]
    fn has_parts(&self, ctx: &KeyContext) -> bool {
        !self.chunks.is_empty(ctx)
    }

    fn list_parts(&self, cells: &Cells, parts: &mut BTreeSet<u64>) {
        for cell in cells {
            if let Cell::Parted(parted) = cell {
                parts.extend(&parted.0);
            }
        }
    }

    fn keep_only(&self, parts: &BTreeSet<u64>, ctx: &mut KeyContext) -> Result<()> {
        if parts.is_empty() {
            self.chunks.clear(ctx);
        }
        let mut from = (0, 0, 0);
        while let Some(place) = self.chunks.ceiling(ctx, &from)?.map(|(place, _)| *place) {
            if parts.contains(&place.0) {
                from = (place.0 + 1, 0, 0);
            } else {
                self.chunks.remove(ctx, &place)?;
            }
        }
        Ok(())
    }
}

fn take_apart(cell: &mut Cell) -> (Vec<u64>, Cell) {
    match std::mem::replace(cell, Cell::EMPTY) {
        Cell::Parted(parted) => *parted,
        whole => (Vec::new(), whole),
    }
}

impl Chunks {
    /// Returns the new chunk's number, and its `distinct` and `total`.
    fn append(
        &self,
        part: u64,
        bucket: u16,
        values: Vec<Value>,
        times: Vec<Timestamp>,
        ctx: &mut KeyContext,
    ) -> Result<(u64, usize, usize)> {
        let last = self
            .chunks
            .floor(ctx, &(part, bucket, u64::MAX))?
            .filter(|(place, _)| (place.0, place.1) == (part, bucket));
        let (number, distinct, before) =
            last.map_or((0, 0, 0), |(place, last)| (place.2 + 1, last.distinct, last.total));
        let total = before + values.len();
        self.chunks.insert(ctx, (part, bucket, number), Chunk { values, times, distinct, total })?;
        Ok((number, distinct, total))
    }

    fn take_bucket(&self, part: u64, bucket: u16, ctx: &mut KeyContext) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for number in 0.. {
            let Some(chunk) = self.chunks.remove(ctx, &(part, bucket, number))? else { break };
            values.extend(chunk.values);
        }
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    fn add_distinct(&self, part: u64, values: Vec<Value>, ctx: &mut KeyContext) -> Result<()> {
        let is_bulk = values.len() > LOG_CHUNKS as usize * CELL_VALUES;
        let (number, ..) = self.append(part, LOG, values, Vec::new(), ctx)?;
        if number + 1 < LOG_CHUNKS && !is_bulk {
            return Ok(());
        }
        let logged = self.take_bucket(part, LOG, ctx)?;
        if logged.len() <= 4 * CELL_VALUES {
            // They are nearly all repeats, and too few to be worth a chunk in each bucket.
            return self.append(part, LOG, logged, Vec::new(), ctx).map(drop);
        }
        // Buckets grow alike, so they would all be due for a rewrite at once, and all be in memory.
        let (mut may_rewrite, mut dealt) = (4 * logged.len(), vec![Vec::new(); BUCKETS.into()]);
        logged.into_iter().for_each(|value| dealt[usize::from(bucket_of(&value))].push(value));
        for (bucket, values) in (0..).zip(dealt).filter(|(_, values)| !values.is_empty()) {
            let (_, distinct, total) = self.append(part, bucket, values, Vec::new(), ctx)?;
            if may_rewrite > 0 && total > 3 * distinct.max(CELL_VALUES / 8) {
                may_rewrite = may_rewrite.saturating_sub(total);
                let values = self.take_bucket(part, bucket, ctx)?;
                let (distinct, total) = (values.len(), values.len());
                self.chunks.insert(
                    ctx,
                    (part, bucket, 0),
                    Chunk { values, times: Vec::new(), distinct, total },
                )?;
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        parts: &[u64],
        bucket: u16,
        ctx: &mut KeyContext,
        mut visit: impl FnMut(&Chunk),
    ) -> Result<()> {
        parts.iter().try_for_each(|&part| {
            self.chunks.scan(ctx, (part, bucket, 0)..=(part, bucket, u64::MAX), |_, chunk| visit(chunk))
        })
    }

    fn list(&self, parts: &[u64], rest: Cell, ctx: &mut KeyContext) -> Result<Cell> {
        let mut items = Vec::new();
        self.scan(parts, LOG, ctx, |chunk| {
            items.extend(chunk.times.iter().copied().zip(chunk.values.iter().cloned()))
        })?;
        if let Cell::List(last) = rest {
            items.extend(*last);
        }
        Ok(Cell::List(Box::new(items)))
    }

    fn count(&self, parts: &[u64], rest: Cell, ctx: &mut KeyContext) -> Result<Cell> {
        let mut dealt = vec![Vec::new(); BUCKETS.into()];
        let mut deal = |value: &Value| dealt[usize::from(bucket_of(value))].push(value.clone());
        self.scan(parts, LOG, ctx, |chunk| chunk.values.iter().for_each(&mut deal))?;
        if let Cell::Distinct(values) = rest {
            values.iter().for_each(deal);
        }
        // Looking into an empty bucket would read the page that comes after it.
        let mut with_buckets = Vec::new();
        for &part in parts {
            let first = self.chunks.ceiling(ctx, &(part, 0, 0))?;
            with_buckets.extend(first.filter(|(place, _)| place.0 == part && place.1 != LOG).map(|_| part));
        }
        let mut count = 0;
        for (bucket, mut values) in (0..).zip(dealt) {
            self.scan(&with_buckets, bucket, ctx, |chunk| values.extend_from_slice(&chunk.values))?;
            values.sort_unstable();
            values.dedup();
            count += values.len() as i64;
        }
        Ok(Cell::Count(count))
    }
}

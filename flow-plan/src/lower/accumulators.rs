//! What a window keeps for its aggregates.

use std::sync::Arc;

use flow_core::{Aggregate, Computation, Fallible, Merge, Row, Setup, Timestamp};
use flow_operators::Overflow;
use smallvec::SmallVec;

use flow_expr::engine::{Aggregator, Cell, Formula, Tally};

/// Each with a formula to describe its failures.
pub(super) type Aggregators = Arc<[(Aggregator, Formula)]>;

/// How accumulators are stored. Checkpoints depend on it, so the choice for some aggregates must never change.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// With room for so many.
    Tallies(usize),
    Cells,
}

impl Layout {
    pub(super) const FEW: usize = 2;
    pub(super) const MORE: usize = 5;

    pub(super) fn of<'a>(mut aggregators: impl ExactSizeIterator<Item = &'a Aggregator>) -> Self {
        let room = [Self::FEW, Self::MORE].into_iter().find(|room| aggregators.len() <= *room);
        room.filter(|_| aggregators.all(Aggregator::is_tally)).map_or(Self::Cells, Self::Tallies)
    }
}

pub(super) trait Accumulating: Aggregate<Row, Output: Send> + Clone + Sync {
    /// A cell for each aggregator.
    fn cells(&self, output: Self::Output) -> impl Iterator<Item = Cell>;

    /// Declares a place for accumulators that grow with their input, if these can.
    fn overflow<C: Computation>(
        &self,
        _: &mut Setup<C>,
    ) -> Fallible<Option<Box<dyn Overflow<Self::Accumulator>>>> {
        Ok(None)
    }
}

fn merger_of<A: Accumulating>(aggregate: &A, aggregators: &Aggregators) -> Option<Merge<A::Accumulator>> {
    let (own, is_exact) = (aggregate.clone(), aggregators.iter().all(|(one, _)| one.merges_exactly()));
    Some(Merge::new(move |earlier, later| own.merge(earlier, later)).exact(is_exact))
}

/// For any aggregates.
#[derive(Clone)]
pub(super) struct Cells(pub(super) Aggregators);

impl Cells {
    /// A failure here leaves the cells half changed, so it is no bad row.
    #[inline]
    fn merge_all(&self, cells: &mut [Cell], later: &[Cell]) -> Fallible {
        let mut pairs = self.0.iter().zip(cells).zip(later);
        Ok(pairs.try_for_each(|(((aggregator, _), cell), later)| aggregator.merge(cell, later))?)
    }
}

impl Aggregate<Row> for Cells {
    type Accumulator = SmallVec<[Cell; 2]>;
    type Output = Self::Accumulator;

    #[inline]
    fn create(&self) -> Self::Accumulator {
        self.0.iter().map(|_| Cell::EMPTY).collect()
    }

    #[inline]
    fn add(&self, cells: &mut Self::Accumulator, row: &Row, time: Timestamp) -> Fallible {
        // All are evaluated before any is added, so that a row which fails leaves no trace.
        let mut own = SmallVec::<[Cell; 4]>::new();
        for (aggregator, formula) in &*self.0 {
            own.push(aggregator.of_row(row.values(), time).map_err(|error| formula.failure(&error, row))?);
        }
        self.merge_all(cells, &own)
    }

    #[inline]
    fn merge(&self, cells: &mut Self::Accumulator, later: &Self::Accumulator) -> Fallible {
        self.merge_all(cells, later)
    }

    #[inline]
    fn finish(&self, cells: Self::Accumulator) -> Fallible<Self::Output> {
        Ok(cells)
    }

    fn merger(&self) -> Option<Merge<Self::Accumulator>> {
        merger_of(self, &self.0)
    }
}

impl Accumulating for Cells {
    fn cells(&self, output: Self::Output) -> impl Iterator<Item = Cell> {
        output.into_iter()
    }

    fn overflow<C: Computation>(
        &self,
        setup: &mut Setup<C>,
    ) -> Fallible<Option<Box<dyn Overflow<Self::Accumulator>>>> {
        if !self.0.iter().any(|(aggregator, _)| aggregator.collects()) {
            return Ok(None);
        }
        Ok(Some(Box::new(super::overflow::Chunks {
            aggregators: self.0.clone(),
            chunks: setup.map("overflow")?,
        })))
    }
}

/// For up to `N` aggregates that are all tallies.
#[derive(Clone)]
pub(super) struct Tallies<const N: usize>(pub(super) Aggregators);

impl<const N: usize> Aggregate<Row> for Tallies<N>
where
    [Tally; N]: flow_core::Data,
{
    type Accumulator = [Tally; N];
    type Output = [Tally; N];

    #[inline]
    fn create(&self) -> [Tally; N] {
        [Tally::EMPTY; N]
    }

    #[inline]
    fn add(&self, tallies: &mut [Tally; N], row: &Row, _: Timestamp) -> Fallible {
        let mut own = self.create();
        for (tally, (aggregator, formula)) in own.iter_mut().zip(&*self.0) {
            *tally = aggregator.tally_of(row.values()).map_err(|error| formula.failure(&error, row))?;
        }
        self.merge(tallies, &own)
    }

    #[inline]
    fn merge(&self, tallies: &mut [Tally; N], later: &[Tally; N]) -> Fallible {
        for ((tally, later), (aggregator, _)) in tallies.iter_mut().zip(later).zip(&*self.0) {
            *tally = aggregator.merged(*tally, *later);
        }
        Ok(())
    }

    #[inline]
    fn finish(&self, tallies: [Tally; N]) -> Fallible<[Tally; N]> {
        Ok(tallies)
    }

    fn merger(&self) -> Option<Merge<[Tally; N]>> {
        merger_of(self, &self.0)
    }
}

impl<const N: usize> Accumulating for Tallies<N>
where
    [Tally; N]: flow_core::Data,
{
    #[inline]
    fn cells(&self, output: [Tally; N]) -> impl Iterator<Item = Cell> {
        self.0.iter().zip(output).map(|((aggregator, _), tally)| aggregator.cell_of(tally))
    }
}

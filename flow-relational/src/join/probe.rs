//! What one change of either side does to a join's result.

use std::ops::{Bound, ControlFlow};

use flow_core::{Computation, Context, Data, Fallible, Key, Timestamp};
use serde::{Deserialize, Serialize};

use super::store::{Applied, Entry, Store};
use crate::Change;
use crate::change::Digest;

/// A result counts against a turn's budget once more for every so many bytes, so that a turn has a bound in bytes too.
const BYTES_PER_COST: usize = 256;
const UNWEIGHED: u64 = 16;

/// How far a change has got through the other side.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    own: Applied,
    /// The entry to go on with, and how many of its copies are done.
    next: Digest,
    copies_done: u64,
    partners: u64,
}

/// A change of the side `A`, against the side `B`.
pub(super) struct Probe<'a, A, B, U> {
    pub(super) record: &'a A,
    pub(super) adds: bool,
    pub(super) time: Timestamp,
    pub(super) is_loner: bool,
    pub(super) own: &'a Store<A>,
    pub(super) other: &'a Store<B>,
    /// If a side's records come out by themselves: whether they do so while they have a partner, or while they have none.
    pub(super) own_alone: Option<bool>,
    pub(super) other_alone: Option<bool>,
    pub(super) gives_pairs: bool,
    pub(super) holds: &'a dyn Fn(&A, &B) -> Fallible<bool>,
    #[expect(clippy::type_complexity, reason = "an alias would have to repeat the lifetime")]
    pub(super) combine: &'a dyn Fn(Option<&A>, Option<&B>) -> Fallible<Option<U>>,
}

fn change<U>(adds: bool, record: U) -> Change<U> {
    if adds { Change::insert(record) } else { Change::delete(record) }
}

impl<A: Data, B: Data, U: Clone> Probe<'_, A, B, U> {
    /// Gives its progress if the budget has run out first.
    pub(super) fn run<C: Computation<Output = Change<U>>>(
        &self,
        progress: Option<Progress>,
        budget: &mut usize,
        ctx: &mut Context<C>,
    ) -> Fallible<Option<Progress>> {
        let mut progress = match progress {
            Some(progress) => progress,
            None if self.is_loner => return self.emit_own(0, ctx).map(|()| None),
            None => match self.own.apply(self.record, self.adds, ctx)? {
                None => return Ok(None),
                // With no pairs to give, only an entry that is new here, or that the other side must hear of, needs a search.
                Some(own)
                    if !self.gives_pairs && !(own.is_edge && (self.adds || self.other_alone.is_some())) =>
                {
                    return self.emit_own(own.matches, ctx).map(|()| None);
                }
                Some(own) => Progress { own, next: (0, 0), copies_done: 0, partners: 0 },
            },
        };
        if !self.search(&mut progress, budget, ctx)? {
            return Ok(Some(progress));
        }
        if self.adds && self.own_alone.is_some() && progress.partners > 0 {
            self.own
                .entries
                .get_mut(ctx, &progress.own.id)?
                .into_iter()
                .for_each(|entry| entry.2 = progress.partners);
        }
        self.emit_own(progress.partners, ctx).map(|()| None)
    }

    fn emit_own<C: Computation<Output = Change<U>>>(&self, partners: u64, ctx: &mut Context<C>) -> Fallible {
        if self.own_alone == Some(partners > 0)
            && let Some(alone) = (self.combine)(Some(self.record), None)?
        {
            ctx.emit_at(self.time, change(self.adds, alone));
        }
        Ok(())
    }

    /// Says whether it has got to the end of the other side.
    fn search<C: Computation<Output = Change<U>>>(
        &self,
        progress: &mut Progress,
        budget: &mut usize,
        ctx: &mut Context<C>,
    ) -> Fallible<bool> {
        let (mut results, mut met, mut outcome) = (Vec::new(), Vec::new(), Ok(true));
        let (start, horizon) = (progress.next, self.other.horizon(ctx));
        let (mut cost, mut weighed_at) = (1, 0);
        self.other.entries.visit_from(ctx, Bound::Included(&start), |id, entry| {
            if entry.3 >= horizon {
                progress.next = *id;
                // Weighing takes as long as storing, so it waits until there are many results.
                if results.len() as u64 + entry.1 > weighed_at + UNWEIGHED {
                    let bytes = Key::of(&(self.record, &entry.0)).map_or(0, |pair| pair.as_bytes().len());
                    (cost, weighed_at) = (1 + bytes / BYTES_PER_COST, results.len() as u64);
                }
                outcome = self.meet(entry, progress, (budget, cost), &mut results, &mut met);
            }
            if matches!(outcome, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        for id in met {
            let step = if self.adds { 1 } else { -1 };
            self.other
                .entries
                .get_mut(ctx, &id)?
                .into_iter()
                .for_each(|entry| entry.2 = entry.2.saturating_add_signed(step));
        }
        results.into_iter().for_each(|result| ctx.emit_at(self.time, result));
        outcome
    }

    /// Says whether it is done with `entry`. If that entry's count of matches must change, it goes into `met`.
    fn meet(
        &self,
        Entry(other, copies, matches, _): &Entry<B>,
        progress: &mut Progress,
        (budget, cost): (&mut usize, usize),
        results: &mut Vec<Change<U>>,
        met: &mut Vec<Digest>,
    ) -> Fallible<bool> {
        if *budget == 0 {
            return Ok(false);
        }
        if !(self.holds)(self.record, other)? {
            *budget -= 1;
            return Ok(true);
        }
        let is_counted = self.other_alone.filter(|_| progress.own.is_edge);
        let flips = is_counted.filter(|_| *matches == u64::from(!self.adds));
        let alone = flips
            .map(|while_matched| {
                Fallible::Ok(
                    (self.combine)(None, Some(other))?.map(|alone| change(while_matched == self.adds, alone)),
                )
            })
            .transpose()?
            .flatten();
        let pair = if self.gives_pairs { (self.combine)(Some(self.record), Some(other))? } else { None };
        let pair = pair.map(|pair| change(self.adds, pair));
        // What is taken back goes first, so that a unique key stays unique.
        let each = if self.adds { [alone, pair] } else { [pair, alone] };
        let left = copies - progress.copies_done;
        let count =
            if each.iter().any(Option::is_some) { left.min(budget.div_ceil(cost) as u64) } else { left };
        *budget =
            budget.saturating_sub(if each.iter().any(Option::is_some) { count as usize * cost } else { 1 });
        if each.iter().any(Option::is_some) {
            (1..count).for_each(|_| results.extend(each.iter().flatten().cloned()));
            let [first, second] = each;
            results.extend(first);
            results.extend(second);
        }
        if count < left {
            progress.copies_done += count;
            return Ok(false);
        }
        (progress.copies_done, progress.partners) = (0, progress.partners + 1);
        met.extend(is_counted.map(|_| progress.next));
        Ok(true)
    }
}

//! A set of the numbers of rules' versions.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Sorted ranges that do not touch, each from its first number up to its end. Rules that were sent together have
/// consecutive numbers, so a hundred of them take no more room in a key's state than one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Numbers(SmallVec<[(u64, u64); 1]>);

impl Numbers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        self.0.iter().flat_map(|&(first, end)| first..end)
    }

    /// `number` must be above all that it has.
    pub(super) fn push(&mut self, number: u64) {
        self.push_range(number, number + 1);
    }

    /// No two of `sets` may have a number in common.
    pub(super) fn union<'a>(sets: impl Iterator<Item = &'a Self>) -> Self {
        let mut ranges: SmallVec<[_; 4]> = sets.flat_map(|set| &set.0).copied().collect();
        ranges.sort_unstable();
        let mut all = Self::default();
        ranges.into_iter().for_each(|(first, end)| all.push_range(first, end));
        all
    }

    #[inline]
    pub(super) fn without(&self, other: &Self) -> Self {
        let mut left = Self::default();
        for &(mut first, end) in &self.0 {
            let overlapping = &other.0[other.0.partition_point(|&(_, its_end)| its_end <= first)..];
            for &(its_first, its_end) in overlapping.iter().take_while(|(its_first, _)| *its_first < end) {
                left.push_range(first, its_first);
                first = its_end;
            }
            left.push_range(first, end);
        }
        left
    }

    /// Those that `other` has too.
    #[inline]
    pub(super) fn and(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    fn push_range(&mut self, first: u64, end: u64) {
        match self.0.last_mut() {
            _ if first >= end => {}
            Some((_, last_end)) if *last_end == first => *last_end = end,
            _ => self.0.push((first, end)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_bits(bits: u8) -> Numbers {
        let mut numbers = Numbers::default();
        (0..8).filter(|number| bits >> number & 1 == 1).for_each(|number| numbers.push(number));
        numbers
    }

    #[test]
    fn every_difference_and_union_of_small_sets_is_that_of_their_bits() {
        for (a, b) in (0..=u8::MAX).flat_map(|a| (0..=u8::MAX).map(move |b| (a, b))) {
            let left = of_bits(a).without(&of_bits(b));
            assert_eq!(left, of_bits(a & !b));
            assert_eq!(Numbers::union([&left, &of_bits(b)].into_iter()), of_bits(a | b));
        }
    }
}

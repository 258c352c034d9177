//! Summaries that stay small however many rows they cover.
//!
//! They are stored, and must merge to the same result in any order and in every release, so they are written here and not
//! taken from a crate.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Key, Value};
use serde::{Deserialize, Serialize};

/// A count, a mean and the squared distances from that, which lose no digits as sums of squares would (Chan, Golub and LeVeque).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Moments(f64, f64, f64);

impl Moments {
    pub(super) fn of(number: f64) -> Self {
        Self(1.0, number, 0.0)
    }

    /// What takes these numbers out of others again, when merged with them.
    pub(super) fn negated(&self) -> Self {
        Self(-self.0, self.1, -self.2)
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let count = self.0 + other.0;
        let distance = other.1 - self.1;
        *self = Self(
            count,
            self.1 + distance * other.0 / count,
            self.2 + other.2 + distance * distance * self.0 * other.0 / count,
        );
    }

    pub(super) fn variance(&self, is_of_sample: bool) -> Option<f64> {
        Some(self.0 - f64::from(u8::from(is_of_sample)))
            .filter(|freedom| *freedom > 0.0)
            .map(|freedom| if self.2 < 0.0 { 0.0 } else { self.2 / freedom })
    }
}

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// So many hashes take about the room of the registers.
const MOST_HASHES: usize = 1024;

/// The hashes of the values while they are few, and then a HyperLogLog of 16 KiB.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Distincts {
    hashes: BTreeSet<u64>,
    /// Null, or bytes: for each register, the most leading zeros of its hashes, plus one.
    registers: Value,
}

impl Distincts {
    pub(super) fn of(value: &Value) -> Self {
        Self { hashes: [Key::of_values([value].into_iter()).stable_hash()].into(), registers: Value::Null }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.hashes.extend(&other.hashes);
        if self.registers.is_null() && (self.hashes.len() > MOST_HASHES || !other.registers.is_null()) {
            self.registers = Value::Bytes(vec![0; REGISTERS].into());
        }
        let Value::Bytes(registers) = &mut self.registers else { return };
        if let Value::Bytes(others) = &other.registers {
            registers.iter_mut().zip(others).for_each(|(own, other)| *own = (*own).max(*other));
        }
        for hash in std::mem::take(&mut self.hashes) {
            let rank = (hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) as u8 + 1;
            registers
                .get_mut((hash >> (64 - INDEX_BITS)) as usize)
                .into_iter()
                .for_each(|own| *own = (*own).max(rank));
        }
    }

    /// Ertl's estimator (2017), which needs no table of corrections. No job fills a register, so that term is left out.
    pub(super) fn estimate(&self) -> i64 {
        let Value::Bytes(registers) = &self.registers else { return self.hashes.len() as i64 };
        let all = REGISTERS as f64;
        let mut power = registers.iter().filter(|rank| **rank == 0).count() as f64 / all;
        let mut of_empty = power;
        for doubling in 0..64 {
            power *= power;
            of_empty += power * 2_f64.powi(doubling);
        }
        let of_others: f64 =
            registers.iter().filter(|rank| **rank > 0).map(|&rank| 0.5_f64.powi(rank.into())).sum();
        (all * all / (2.0 * std::f64::consts::LN_2) / (all * of_empty + of_others)).round() as i64
    }
}

/// Each bucket ends this many times higher than it starts, so its middle is within 1% of all that is in it.
const GROWTH: f64 = 1.01 / 0.99;
/// Added to a bucket's exponent, so that the least positive double still gets a number above zero.
const SHIFT: i32 = 40_000;

/// A DDSketch (Masson, Rim and Lee, 2019): counts in buckets whose widths grow with their values.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Quantiles {
    /// Zero has bucket 0, and the buckets of negative numbers are negative.
    counts: BTreeMap<i32, u64>,
    least: f64,
    greatest: f64,
}

impl Quantiles {
    pub(super) fn of(number: f64) -> Self {
        let size = number.abs().min(f64::MAX);
        let bucket =
            if size == 0.0 { 0 } else { (size.log(GROWTH).ceil() as i32 + SHIFT) * number.signum() as i32 };
        Self { counts: [(bucket, 1)].into(), least: number, greatest: number }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(bucket, count)| *self.counts.entry(*bucket).or_default() += count);
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
    }

    /// About the least value that at least `fraction` of all are at or below.
    pub(super) fn at(&self, fraction: f64) -> f64 {
        let total: u64 = self.counts.values().sum();
        let rank = (fraction * total as f64).ceil() as u64;
        let mut passed = 0;
        let has_it = |(_, count): &(&i32, &u64)| {
            passed += **count;
            passed >= rank
        };
        match self.counts.iter().find(has_it) {
            _ if rank <= 1 => self.least,
            Some((bucket, _)) if rank < total => {
                let middle =
                    2.0 * GROWTH.powi(bucket.abs() - SHIFT) / (1.0 + GROWTH) * f64::from(bucket.signum());
                middle.max(self.least).min(self.greatest)
            }
            _ => self.greatest,
        }
    }
}

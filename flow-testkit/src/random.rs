//! Seeded randomness, for property tests.

use std::ops::RangeInclusive;

use flow_core::Fallible;

/// Random choices that follow from a seed.
#[derive(Debug, Clone)]
pub struct Random(fastrand::Rng);

impl Random {
    /// The choices of `seed`.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A number in `range`.
    pub fn number(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.0.i64(range)
    }

    /// A count or an index in `range`.
    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.f64() < probability
    }

    /// One of `choices`, which must not be empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// A seed for something else.
    pub fn seed(&mut self) -> u64 {
        self.0.u64(..)
    }
}

/// The seeds below `count`, or only that in the variable `FLOW_SEED`.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let chosen = std::env::var("FLOW_SEED").ok().and_then(|seed| seed.parse::<u64>().ok());
    let wanted = std::env::var("FLOW_SEEDS").ok().and_then(|count| count.parse().ok());
    chosen.map_or(0..wanted.unwrap_or(count), |seed| seed..seed + 1)
}

/// Checks `property` for the seeds below `count`, or only for that in the variable `FLOW_SEED`. `FLOW_SEEDS` replaces `count`.
///
/// # Panics
/// With the seed, if the property fails or panics.
#[track_caller]
pub fn for_seeds(count: u64, property: impl Fn(&mut Random) -> Fallible) {
    for seed in seeds(count) {
        let check = || {
            property(&mut Random::new(seed))
                .map_err(|error| flow_core::Error::from_boxed(error, flow_core::ErrorKind::Failed))
        };
        if let Err(error) = flow_core::engine::catch_panic(check) {
            panic!("seed {seed} fails (replay it with FLOW_SEED={seed}): {error}");
        }
    }
}

//! Seeded numbers. They are the same on every machine, and so are the inputs.

/// A bijection that scatters its argument (SplitMix64's finalizer).
pub(super) fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

pub(super) struct Random(pub(super) u64);

impl Random {
    pub(super) fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0) % bound
    }

    pub(super) fn unit(&mut self) -> f64 {
        self.below(1 << 53) as f64 / (1u64 << 53) as f64
    }

    /// Zipf-like: rank r comes with a chance of about 1 / (r ln keys).
    pub(super) fn zipf(&mut self, keys: u64) -> u64 {
        (keys as f64).powf(self.unit()) as u64
    }

    /// A milder skew with a long tail: half of all draws go to 1 / 2^`power` of the keys.
    pub(super) fn long_tail(&mut self, keys: u64, power: i32) -> u64 {
        (keys as f64 * self.unit().powi(power)) as u64
    }
}

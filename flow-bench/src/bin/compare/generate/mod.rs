//! Writes the benchmark's inputs.

pub(crate) mod nexmark;
pub(crate) mod own;
mod random;

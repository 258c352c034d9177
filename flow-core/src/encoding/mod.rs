//! How Rust values become bytes, and whether they come back from those unchanged.

pub mod codec;
pub(crate) mod fidelity;
pub mod shape;
pub(crate) mod tracer;

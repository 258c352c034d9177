//! Checks that a source or a sink of one's own keeps the contract that exactly once rests on.

mod sink;
mod source;

pub use sink::check_sink;
pub use source::check_source;

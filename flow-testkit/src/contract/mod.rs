//! Checks that a source or a sink of one's own keeps the contract that exactly once rests on.

mod container;
mod sink;
mod source;

pub use container::{check_container, container_file};
pub use sink::{check_fencing, check_sink};
pub use source::check_source;

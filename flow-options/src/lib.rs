//! The options that a document or a script gives to a step, as one tree that knows where each was written.
//!
//! Each front end builds the tree from its own syntax. Whatever reads it with serde gets `${VARIABLES}` expanded, a hint for a
//! misspelt key, and errors with a line and a column, whichever front end it came from.

#[doc(hidden)]
mod cursor;
#[doc(hidden)]
mod deserialize;
mod error;
#[doc(hidden)]
mod node;
mod size;

pub use error::PlacedError;
pub use size::{Size, SizeError};

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::cursor::{Cursor, Variables};
    pub use crate::deserialize::Located;
    pub use crate::error::{Checked, Fault, Place};
    pub use crate::node::{Content, Entry, Node, Scalar};
}

//! How large a script may be. Each limit is far above what people write, and keeps the time to plan short.

use flow_core::{Error, ErrorKind, Fallible, Result};
use flow_options::engine::Place;

use crate::error::ScriptError;

pub(crate) struct Limit(&'static str, pub(crate) usize);

pub(crate) const BYTES: Limit = Limit("bytes", 4 << 20);
/// Views count each time that they are spelled out.
pub(crate) const OPERATIONS: Limit = Limit("tables, filters, joins and other operations", 10_000);
pub(crate) const COLUMNS: Limit = Limit("columns in all its queries", 200_000);
pub(crate) const WIDTH: Limit = Limit("columns in one table or query", 5000);
pub(crate) const GROUPING_SETS: Limit = Limit("grouping sets in one query", 4096);
/// Each step of a chain calls the next, so a worker's stack bounds their number.
pub(crate) const CHAIN: Limit = Limit("views or steps that follow one another", 1000);

impl Limit {
    pub(crate) fn check(&self, count: usize, at: Place) -> Fallible {
        if count > self.1 {
            Err(at.fault(ScriptError::TooMany { what: self.0, limit: self.1 }).into())
        } else {
            Ok(())
        }
    }
}

/// Planning recurses for each level of a query, more than a caller's thread may have room for.
pub(crate) fn with_room<T: Send>(file: Option<&str>, work: impl FnOnce() -> Fallible<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
        let outcome = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.map_err(|fault| Place::default().fault(fault).in_file(file))
    })
}

//! Room for compiling.

use flow_core::{Error, ErrorKind, Result};

/// Compiling recurses for each level of SQL and each computation in a chain, more than a caller's thread may have room for.
pub(crate) fn on_deep_stack<T: Send>(compile: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let compiling = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, compile);
        let compiling = compiling.map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
        Ok(compiling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

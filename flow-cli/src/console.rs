//! Standard output is for data, and standard error for all else.

use std::fmt::Display;
use std::io::Write;

use flow_core::{Error, ErrorKind, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Leaves in place any subscriber that a user's `main` has set.
pub(crate) fn start_logging(verbose: bool) {
    // Other crates' logs may hold addresses and headers, so only their warnings pass.
    let levels = Targets::new()
        .with_default(Level::WARN)
        .with_target("flow", if verbose { Level::DEBUG } else { Level::INFO });
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(lines.with_filter(levels)).try_init();
}

/// Messages quote rows and names, which must not steer the terminal.
fn harmless(text: impl Display) -> String {
    let escape =
        |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.to_string().chars().map(escape).collect()
}

pub(crate) fn tell(message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(std::io::stderr(), "{}", harmless(message));
}

pub(crate) fn print(line: impl Display) -> Result<()> {
    writeln!(std::io::stdout(), "{}", harmless(line))
        .map_err(|error| Error::new(ErrorKind::Unavailable, error))
}

/// `1 row`, `2 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

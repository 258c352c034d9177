//! Standard output is for data, and standard error for all else.

use std::fmt::Display;
use std::io;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clap::ValueEnum;
use flow_core::engine::Locking;
use flow_core::{Error, ErrorKind, Result};
use indicatif::ProgressBar;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static LOGS_JSON: AtomicBool = AtomicBool::new(false);
/// The last line of the terminal, which other lines must go above.
static LIVE_LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Leaves in place any subscriber that a user's `main` has set.
pub(crate) fn start_logging(format: LogFormat, verbose: bool, own_crate: Option<&str>) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    // Other crates' logs may hold addresses and headers, so only their warnings pass.
    let levels = Targets::new()
        .with_default(Level::WARN)
        .with_target("flow", level)
        .with_targets(own_crate.map(|name| (name, level)));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    LOGS_JSON.store(format == LogFormat::Json, Relaxed);
    let _ = tracing_subscriber::registry().with(lines.with_filter(levels)).try_init();
}

pub(crate) fn logs_json() -> bool {
    LOGS_JSON.load(Relaxed)
}

pub(crate) fn set_live_line(line: Option<ProgressBar>) {
    *LIVE_LINE.locked() = line;
}

/// Each write is a whole line.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (write, live) = (|| io::stderr().write_all(line), LIVE_LINE.locked().clone());
        live.map_or_else(write, |live| live.suspend(write)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Messages quote rows and names, which must not steer the terminal.
pub(crate) fn harmless(text: impl Display) -> String {
    let escape =
        |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.to_string().chars().map(escape).collect()
}

pub(crate) fn tell(message: impl Display) {
    if logs_json() {
        return tracing::info!("{}", message.to_string().trim_start());
    }
    // There is nowhere left to report a failure of this.
    let _ = Stderr.write_all((harmless(message) + "\n").as_bytes());
}

pub(crate) fn exit_with(outcome: Result<()>) -> ExitCode {
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            tell_error(&error);
            ExitCode::from(error.kind().exit_status())
        }
        _ => ExitCode::SUCCESS,
    }
}

pub(crate) fn tell_error(error: &Error) {
    if logs_json() {
        tracing::error!(kind = ?error.kind(), step = error.step(), "{error}");
    } else {
        tell(format_args!("error: {error}"));
    }
}

pub(crate) fn print(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{}", harmless(line)).map_err(unwritable)
}

/// One line. It has left the process by the time this returns.
pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(|error| unwritable(error.into()))?;
    // JSON may have the control characters above ASCII as they are, and a terminal obeys those too.
    let escape = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    let mut line = if json.contains(char::is_control) { json.chars().map(escape).collect() } else { json };
    line.push('\n');
    let mut out = io::stdout().lock();
    out.write_all(line.as_bytes()).and_then(|()| out.flush()).map_err(unwritable)
}

fn unwritable(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, error)
}

/// Whoever reads standard output has seen enough, as `head` does.
pub(crate) fn is_closed_pipe(error: &Error) -> bool {
    error.cause().downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

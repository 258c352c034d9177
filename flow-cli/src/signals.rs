//! SIGINT and SIGTERM. They stop the job at a last checkpoint, and end the process if that does not come.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use flow_core::{Clock, Error, ErrorKind, Result, Span, SystemClock};
use flow_runtime::{Monitor, Stopper};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::console::tell;

/// How long a stop waits for a job that is still starting, or for a worker that is stuck in a step.
const PATIENCE: Span = Span::seconds(10);

/// Call this first, so that a signal during start-up is a stop too. Send the job once there is one. A stop may take
/// `time_limit` at most.
pub(crate) fn listen(time_limit: Span) -> Result<Sender<(Stopper, Monitor)>> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM]).map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
    let (sender, started) = mpsc::channel::<(Stopper, Monitor)>();
    std::thread::spawn(move || {
        signals.forever().next();
        tell("stopping at a last checkpoint; a second signal ends the job at once, which also loses nothing");
        let (asked_at, mut monitor) = (SystemClock.monotonic(), None);
        let why = loop {
            if let Ok((stopper, job)) = started.try_recv() {
                stopper.stop();
                monitor = Some(job);
            }
            signals
                .pending()
                .for_each(|signal| drop(signal_hook::low_level::emulate_default_handler(signal)));
            let waited = SystemClock.monotonic() - asked_at;
            match &monitor {
                _ if waited < PATIENCE => {}
                Some(job) if job.longest_turn() >= PATIENCE => break "a worker is stuck",
                Some(job) if !job.is_starting() && waited < time_limit + PATIENCE => {}
                Some(job) if !job.is_starting() => break "the last checkpoint has not come",
                _ => break "the job has not finished starting",
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        tell(format_args!(
            "error: {why}, so it ends now; the same command resumes it from its last checkpoint, and nothing is lost"
        ));
        // Other threads are still at work, and must not see the process's libraries being torn down.
        signal_hook::low_level::exit(1);
    });
    Ok(sender)
}

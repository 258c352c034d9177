//! The last line of a terminal: a bar while the size of the input is known, and otherwise the rate.

use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use flow_core::{Clock, Lag, SystemClock};
use flow_runtime::{Monitor, Phase, Status, StepKind, StepStatus};
use indicatif::{ProgressBar, ProgressStyle};

use super::rates::Rates;
use crate::console::set_live_line;
use crate::units;

const REDRAW_EVERY: Duration = Duration::from_millis(250);
const BAR: &str = "{bar:24} {percent:>3}%  {eta} left · {wide_msg}";
const RATE_LINE: &str = "{spinner} {wide_msg}";

/// Dropping it clears the line.
pub(crate) struct Progress(Option<(SyncSender<()>, JoinHandle<()>)>);

impl Progress {
    pub(crate) fn show(monitor: Monitor) -> Self {
        let (stop, stopped) = mpsc::sync_channel(0);
        let draw = move || {
            let (line, mut rates) = (ProgressBar::no_length(), Rates::default());
            set_live_line(Some(line.clone()));
            let mut pause = REDRAW_EVERY;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let status = monitor.status();
                redraw(&line, &status, &mut rates);
                // Measuring very many files must stay a small share of the time.
                pause = REDRAW_EVERY.max(50 * (SystemClock.monotonic() - status.monotonic_at).to_duration());
            }
            line.finish_and_clear();
            set_live_line(None);
        };
        // The job does not need it.
        Self(
            std::thread::Builder::new()
                .name("flow-progress".to_owned())
                .spawn(draw)
                .ok()
                .map(|thread| (stop, thread)),
        )
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn redraw(line: &ProgressBar, status: &Status, rates: &mut Rates) {
    let left = left_to_read(status);
    let template = if left.is_some() { BAR } else { RATE_LINE };
    line.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    if let Some(left) = left {
        let all = line.length().unwrap_or(0).max(left);
        line.update(|state| {
            state.set_len(all);
            state.set_pos(all - left);
        });
    }
    line.set_message(if status.phase == Phase::Starting {
        "starting".to_owned()
    } else {
        describe(status, rates)
    });
    line.tick();
    rates.sample(status);
}

/// If the job will end, and all that it has yet to read is known in one unit.
fn left_to_read(status: &Status) -> Option<u64> {
    let (mut records, mut bytes) = (0, 0);
    for source in status.steps.iter().filter(|step| step.kind == StepKind::Source) {
        match source.lag {
            _ if !source.is_bounded => return None,
            Some(Lag::Records(more)) => records += more,
            Some(Lag::Bytes(more)) => bytes += more,
            None if source.partitions.is_empty() => {}
            _ => return None,
        }
    }
    // Once all is read, what is left to do has no measure.
    ((records == 0) != (bytes == 0)).then_some(records + bytes)
}

fn describe(status: &Status, rates: &Rates) -> String {
    let total = |kind, count: fn(&StepStatus) -> u64| {
        status.steps.iter().filter(|step| step.kind == kind).map(count).sum::<u64>()
    };
    let sources =
        status.steps.iter().zip(rates.until(status)).filter(|(step, _)| step.kind == StepKind::Source);
    let mut parts = vec![
        format!("{} in", units::number(total(StepKind::Source, |step| step.rows_in))),
        units::rate(sources.map(|(_, rate)| rate.rows_in).sum()),
        format!("{} out", units::number(total(StepKind::Sink, |step| step.rows_in))),
    ];
    let late = total(StepKind::Computation, |step| step.late);
    parts.extend((late > 0).then(|| format!("{} late", units::number(late))));
    let waiting =
        status.steps.iter().filter(|step| step.goes_by_event_time).filter_map(|step| step.watermark);
    parts.extend(waiting.min().map(units::watermark));
    parts.join(" · ")
}

//! The ways in which a job's event time may go back: a source is read again, or a watermark is wrong.

use std::sync::Arc;

use flow_core::{Error, ErrorKind, ReadFrom, Result, Timestamp, did_you_mean};

use super::review::{Review, Verdict};
use crate::error::Change;
use crate::graph::{Graph, SourceStep};
use crate::options::RunOptions;
use crate::stored::{Restored, StoredPartition};

#[derive(Debug, thiserror::Error)]
enum RewindError {
    #[error(
        "its watermark stands at {watermark}, more than `max_ahead` in the future, so every row is late. A row with a \
         wrong time has done that. Add `--reset-watermarks`{slots} (`RunOptions::reset_watermarks`), and perhaps \
         `--read-from` for the rows that were lost. If that time is right, raise `max_ahead`"
    )]
    FutureWatermark { watermark: Timestamp, slots: &'static str },
    #[error("there is no {what} `{name}` to read again; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("it has no {what}, so it can be read again only from `start`{or_else}")]
    Unsupported { what: &'static str, or_else: &'static str },
}

impl Restored {
    /// Forgets how far a source and the steps after it have got in event time.
    pub(super) fn reset_time(&mut self, graph: &Graph, source: usize, revision: u32) {
        let partitions = self.sources.get_mut(graph.sources[source].name()).into_iter().flatten();
        partitions.for_each(|partition| (partition.latest, partition.idle) = (i64::MIN, false));
        for step in graph.steps_after(source) {
            self.steps
                .get_mut(step.name())
                .into_iter()
                .for_each(|step| Arc::make_mut(step).reset_watermark());
        }
        self.inbound.reset_watermarks(revision);
    }

    /// Refuses, or else resets, a watermark that only a row beyond `max_ahead` can have set.
    pub(super) fn check_watermarks(
        &mut self,
        graph: &Graph,
        options: &RunOptions,
        now: Timestamp,
        review: &mut Review<'_>,
    ) {
        // A step's watermark may stem from any of the sources, once the others have ended.
        let furthest = now + graph.sources.iter().map(|source| source.max_ahead()).max().unwrap_or_default();
        if options.resets_watermarks {
            // Another slot's wrong watermark may still be on its way here.
            self.inbound.reset_watermarks(options.revision);
        }
        for (index, source) in graph.sources.iter().enumerate() {
            if !source.has_event_time() || !graph.only_broadcast_to(index).is_empty() {
                continue;
            }
            let partitions = self.sources.get(source.name()).into_iter().flatten();
            let latest = partitions.map(|partition| Timestamp::from_millis(partition.latest));
            let steps =
                graph.steps_after(index).filter_map(|step| Some(self.steps.get(step.name())?.watermark()));
            let wrong = latest
                .filter(|&time| time > now + source.max_ahead())
                .chain(steps.filter(|&time| time > furthest && time != Timestamp::MAX));
            let Some(watermark) = wrong.max() else { continue };
            self.reset_time(graph, index, options.revision);
            if options.resets_watermarks && !self.inbound.has_watermark_after(furthest) {
                review.note(
                    Verdict::Changed,
                    source.name(),
                    format!("its watermark, at {watermark}, starts again"),
                );
            } else {
                let slots = if options.slots.is_some() { " with a higher `--revision`" } else { "" };
                review.refuse(
                    Error::invalid(RewindError::FutureWatermark { watermark, slots }).in_step(source.name()),
                );
            }
        }
    }

    /// Where `source` is to be read from, unless the run that wrote the checkpoint has gone there already.
    pub(super) fn read_from<'a>(&self, source: &str, options: &'a RunOptions) -> Option<&'a ReadFrom> {
        let done = self.pipeline.as_ref().and_then(|pipeline| pipeline.read_from.get(source));
        options.read_from.get(source).filter(|place| done != Some(&place.to_string()))
    }

    /// Takes event time back for the sources that are read again, and says what that repeats.
    pub(super) fn rewind(&mut self, graph: &Graph, options: &RunOptions, review: &mut Review<'_>) {
        let names = || graph.sources.iter().map(|source| source.name());
        for name in options.read_from.keys() {
            let Some(index) = names().position(|known| known == name) else {
                let hint = did_you_mean(name, names());
                review.refuse(Error::invalid(RewindError::Unknown {
                    what: "source",
                    name: name.clone(),
                    hint,
                }));
                continue;
            };
            let Some(place) = self.read_from(name, options) else {
                tracing::info!(
                    "`{name}` has been read again from there already; to repeat that, first run without `--read-from`"
                );
                continue;
            };
            let detail = format!(
                "it is read from {place}. Sinks get the results of rows that were read before a second time. Its \
                 watermark starts again, so those rows are not late, and windows that have fired fire again"
            );
            review.note(Verdict::Changed, name, detail);
            for step in graph.steps_after(index).map(|step| step.name()) {
                if review.may_drop(step, step) {
                    self.give_up(step, Change::ReadAgain { name: name.clone() }, review);
                } else if self.steps.get(step).is_some_and(|stored| !stored.is_empty()) {
                    let detail = format!(
                        "it keeps its state, so rows of `{name}` that it holds already count twice; \
                         `--drop-state {step}` empties it first"
                    );
                    review.note(Verdict::Changed, step, detail);
                }
            }
            self.reset_time(graph, index, options.revision);
        }
    }
}

/// The `listed` partitions of a source, moved from where they are `stored` to `place`.
pub(super) fn seek(
    source: &dyn SourceStep,
    stored: &[StoredPartition],
    listed: &[String],
    place: &ReadFrom,
) -> Result<Vec<StoredPartition>> {
    let offsets = if let ReadFrom::Offsets(offsets) = place { Some(offsets) } else { None };
    if let Some(name) =
        offsets.into_iter().flat_map(|offsets| offsets.keys()).find(|name| !listed.contains(name))
    {
        let hint = did_you_mean(name, listed);
        return Err(Error::invalid(RewindError::Unknown { what: "partition", name: name.clone(), hint }));
    }
    let moved = |name: &String| {
        let current = stored.iter().find(|stored| stored.name == *name).cloned();
        let current = current.unwrap_or_else(|| StoredPartition::unread(name, source.start_position(name)));
        if offsets.is_some_and(|offsets| !offsets.contains_key(name)) {
            return Ok(current);
        }
        let position = source.seek(name, current.position.as_deref(), place);
        let position = position.map_err(|error| Error::from_boxed(error, ErrorKind::Input))?;
        let unsupported = |what, or_else| Err(Error::invalid(RewindError::Unsupported { what, or_else }));
        let skips_until = match place {
            _ if position.is_some() => None,
            ReadFrom::Start => None,
            ReadFrom::Time(time) if source.has_event_time() => Some(time.as_millis()),
            ReadFrom::Time(_) => return unsupported("event time", ""),
            _ => return unsupported("offsets", " or a time"),
        };
        Ok(StoredPartition { position, skips_until, finished: false, ..current })
    };
    listed.iter().map(moved).collect()
}

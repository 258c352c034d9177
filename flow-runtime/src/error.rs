//! The errors that more than one layer raises. Any other is beside the code that raises it.

use std::path::PathBuf;

use flow_core::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum GraphError {
    #[error("two steps are named `{name}`; state and output are found by name, so each needs its own")]
    SameName { name: String },
    #[error("a step has an empty name")]
    NoName,
    #[error("the pipeline has no source")]
    NoSource,
    #[error("it goes by event time, but source `{name}` has none; give that source a time")]
    NoEventTime { name: String },
    #[error(
        "its {what} goes by event time, but source `{name}` has none, so it would never come due; give that source a \
         time, or go by the wall clock"
    )]
    NeverDue { what: String, name: String },
    #[error("it declares keyed state `{state}`, but its input has no key; call `key_by` first")]
    NotKeyed { state: String },
    #[error("it declares no output `{output}`; {hint}")]
    UnknownOutput { output: String, hint: String },
    #[error("its output `{output}` carries {declared}, not {wanted}")]
    OutputType { output: String, declared: String, wanted: String },
    #[error(
        "source `{name}` would read this sink's output in {} back in; move one of them, or narrow the source's `path`",
        folder.display()
    )]
    ReadsOwnOutput { name: String, folder: PathBuf },
    #[error("it declares no broadcast state `{name}`; {hint}")]
    UnknownBroadcast { name: String, hint: String },
    #[error("its broadcast state `{name}` takes changes of {declared}, not of {given}")]
    BroadcastType { name: String, declared: String, given: String },
    #[error(
        "its broadcast state `{name}` needs one stream of changes, and has {streams}; give it one with `with_broadcast`"
    )]
    BroadcastStreams { name: String, streams: usize },
    #[error("streams of two pipelines cannot be combined")]
    TwoPipelines,
    #[error("`{option}` must be {wanted}")]
    BadOption { option: &'static str, wanted: &'static str },
}

impl From<GraphError> for Error {
    fn from(error: GraphError) -> Self {
        Self::invalid(error)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SharingError {
    #[error("a job with slots needs {what}")]
    Needs { what: &'static str },
    #[error(
        "this {kind} cannot follow a slot to another machine; use one that can, such as a topic, or run without `--slots`"
    )]
    Immobile { kind: &'static str },
    #[error(
        "{location} holds the checkpoints of a job without slots. Give the slots other `--checkpoints`, and start them from a savepoint of that job"
    )]
    NotShared { location: String },
    #[error(
        "the job has {stored} slots, not {wanted}; use `--slots {stored}`, or take `flow savepoint --stop` and start from that with other `--checkpoints`"
    )]
    SlotCount { stored: u32, wanted: u16 },
    #[error(
        "job `{name}` runs a different pipeline at revision {revision}; to replace it on all processes add `--revision {}`, and to run \
         both give this one another name",
        u64::from(*revision) + 1
    )]
    OtherPipeline { name: String, revision: u32 },
    #[error(
        "the job is at revision {newer} and this process at {own}; start it with the newer pipeline and `--revision {newer}`"
    )]
    Superseded { own: u32, newer: u32 },
    #[error("another process has started the job over with `--fresh`, so this one stops")]
    StartedOver,
    #[error(
        "two slots have a partition named `{partition}`, so a savepoint cannot say whose position that is. A slot's source must \
         list only its own partitions, under the names that they have in the whole source"
    )]
    SamePartition { partition: String },
    #[error("some slots have yet to start from the savepoint; add `--from-savepoint {savepoint}`")]
    NeedsSavepoint { savepoint: String },
    #[error(
        "step `{step}` is gone, or its key, settings or input columns have changed, so the rows on their way to it cannot be \
         read. Undo the change, or lose them with `--drop-state {step}`"
    )]
    ShuffleChanged { step: String },
}

impl From<SharingError> for Error {
    fn from(error: SharingError) -> Self {
        Self::new(
            if matches!(error, SharingError::Superseded { .. } | SharingError::StartedOver) {
                ErrorKind::Replaced
            } else {
                ErrorKind::Invalid
            },
            error,
        )
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{change}. Undo the change, or lose what is stored with `--drop-state {name}` (`RunOptions::drop_state`)"
)]
pub(crate) struct Refusal {
    pub(crate) name: String,
    pub(crate) change: Change,
}

/// A change under which stored state would be misread or lost.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Change {
    #[error(
        "its input had ended and all its timers have fired, so the new rows of source `{name}` would be late"
    )]
    MoreInput { name: String },
    #[error("the checkpoint has {what} of `{name}`, and the pipeline has nothing of that kind and name")]
    Unclaimed { what: String, name: String },
    #[error("its `{setting}` is {stored} in the checkpoint and {now} in the pipeline")]
    Setting { setting: String, stored: String, now: String },
    #[error("`{state}` is {stored} in the checkpoint and {now} in the pipeline{detail}")]
    Type { state: String, stored: String, now: String, detail: String },
    #[error("{what} is {stored} in the checkpoint and {now} in the pipeline, so its state would mix the two")]
    Meaning { what: String, stored: String, now: String },
    #[error("source `{name}` is read again")]
    ReadAgain { name: String },
}

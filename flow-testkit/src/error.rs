//! Mistakes in using a harness.

use flow_core::{Error, Schema, Span, did_you_mean};

#[derive(Debug, thiserror::Error)]
pub(crate) enum HarnessError {
    #[error("the harness has no {part}; give it one with `{method}`")]
    Missing { part: &'static str, method: &'static str },
    #[error("there is no {what} `{name}`; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("computation `{name}` is built in; test it with a `Case` or an `OperatorHarness`")]
    BuiltIn { name: String },
    #[error("it writes to `{output}`, which is not among its outputs in the spec: [{}]", declared.join(", "))]
    UndeclaredOutput { output: String, declared: Vec<String> },
    #[error("it emits to its main output, so the spec must give it exactly one output beside its side outputs, not [{}]", candidates.join(", "))]
    NoMainOutput { candidates: Vec<String> },
    #[error("stream `{stream}` carries {wanted}, but the message is {found}")]
    Type { stream: String, wanted: String, found: String },
    #[error("external state `{state}` holds rows of {wanted}, but was given one of {found}")]
    StateSchema { state: String, wanted: Schema, found: Schema },
    #[error(
        "the key of a message of stream `{stream}` cannot be computed ({source}); give it with `keyed_message`"
    )]
    Key { stream: String, source: flow_core::BoxError },
    #[error("the request took {took} by the harness's clock, past its time limit of {limit}")]
    TimeLimit { took: Span, limit: Span },
    #[error("the job was still running after {steps} steps of seed {seed}; its sources must end")]
    Endless { seed: u64, steps: u64 },
    #[error(
        "with seed {seed}, no crash made the job resume from its middle, so the test proves nothing; give the job rows to \
         read (it read {rows})"
    )]
    NoCrashMidJob { seed: u64, rows: usize },
}

impl HarnessError {
    pub(crate) fn unknown<S: AsRef<str>>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Error {
        Self::Unknown { what, name: name.to_owned(), hint: did_you_mean(name, known) }.into()
    }
}

impl From<HarnessError> for Error {
    fn from(error: HarnessError) -> Self {
        Self::invalid(error)
    }
}

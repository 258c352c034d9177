//! Tests computations and pipelines through the code that runs them in production, with no thread, server or real
//! clock. `docs/testing.md` is the tutorial.
//!
//! | to test | use |
//! |---|---|
//! | one call of a computation, as a function of given state | [`ComputationHarness`] |
//! | a computation over time, with timers and snapshots | [`OperatorHarness`] |
//! | a whole pipeline, with workers and crashes | [`PipelineHarness`], [`TestSource`], [`TestSink`] |
//! | a source or a sink of your own | [`check_source`], [`check_sink`] |
//! | against a real broker | [`KafkaBroker`], with the feature `kafka` for its topics |
//! | a document, given rows and expected rows | [`Case`] |
//!
//! All of them collect into a [`TestOutput`].

mod browser;
mod case;
mod clock;
mod computation;
mod contract;
mod diff;
mod distant;
mod error;
mod kafka;
mod operator;
mod output;
mod pipeline;
mod process;
mod quick;
mod random;
mod random_rows;
mod scratch;
mod servers;
#[doc(hidden)]
pub mod simulation;
mod sink;
mod source;
mod usage;
mod web;

#[doc(hidden)]
pub use browser::Browser;
pub use case::Case;
pub use clock::TestClock;
pub use computation::{
    ComputationHarness, ComputationHarnessBuilder, EmittedMessage, Request, Response, StateView,
};
#[doc(hidden)]
pub use contract::{check_container, check_fencing, container_file};
pub use contract::{check_sink, check_source};
#[doc(hidden)]
pub use diff::assert_mentions;
#[doc(hidden)]
pub use distant::{DistantStore, Traffic};
pub use flow_runtime::{Location, StateBackend};
pub use flow_spec::{Document, Registry, Syntax};
pub use flow_state::ProcessorSnapshot;
pub use kafka::KafkaBroker;
#[cfg(feature = "kafka")]
pub use kafka::{Topic, TopicRecord};
pub use operator::{OperatorHarness, OperatorHarnessBuilder, PendingTimer};
pub use output::TestOutput;
pub use pipeline::{PipelineHarness, Runs};
pub use process::wait_until;
#[doc(hidden)]
pub use process::{Finished, Process};
pub use quick::quick_options;
pub use random::{Random, for_seeds, seeds};
#[doc(hidden)]
pub use scratch::Scratch;
#[doc(hidden)]
pub use servers::{
    Debezium, PostgresDatabase, PostgresServer, RegistryServer, S3Server, WebRequest, WebServer, python_peer,
};
pub use sink::TestSink;
pub use source::TestSource;
#[doc(hidden)]
pub use usage::Usage;
#[doc(hidden)]
pub use web::{http, metric};

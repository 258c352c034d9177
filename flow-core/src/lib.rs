//! The vocabulary of Flow: time, rows, keys, messages and errors, and the three traits that users
//! implement: [`Computation`], [`Source`] and [`Sink`].
//!
//! Nothing here knows about threads, files, RocksDB or Kafka, so a crate of computations can depend
//! on this one alone.

mod batching;
mod clock;
mod computation;
#[doc(hidden)]
pub mod engine;
mod error;
mod key;
mod message;
mod read_from;
mod row;
mod sink;
mod slot;
mod source;
mod state;
mod time;

pub use batching::BatchingSink;
pub use clock::{Clock, SystemClock};
pub use computation::{
    Batch, Computation, Context, KeyContext, Output, RuntimeContext, Setup, StepConfig, TimeDomain, Timer,
    TimerStream,
};
pub use error::{BoxError, Error, ErrorKind, Fallible, Result};
pub use key::{Key, KeyType};
pub use message::{BadRow, Data, Message, Proto, Record};
/// The version of `prost` that [`Proto`] takes messages of.
pub use prost;
pub use read_from::ReadFrom;
pub use row::{Column, FromValue, Row, RowBuilder, RowError, Schema, Text, Type, Value};
pub use sink::{
    Attachment, Barrier, Claim, JobOrigin, Messages, Prepared, Sink, SinkContext, SinkStart, SinkWriter,
};
pub use slot::{Slot, SlotCluster};
pub use source::{Fetch, Lag, Origin, Partition, Positions, Progress, Source, SourceContext};
pub use state::{
    Aggregate, AggregatingState, EventQueue, ExternalState, ListState, MapState, ReducingState, StateChange,
    StateName, ValueState, WorkerState,
};
pub use time::{Span, TimeError, Timestamp};

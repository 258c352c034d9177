//! The vocabulary of Flow: time, rows, keys, messages and errors, and the three traits that users
//! implement: [`Computation`], [`Source`] and [`Sink`].
//!
//! Nothing here knows about threads, files, RocksDB or Kafka, so a crate of computations can depend
//! on this one alone.

#[doc(hidden)]
mod backend;
mod batching;
mod clock;
#[doc(hidden)]
mod column;
mod computation;
mod config;
mod debug;
mod decimal;
#[doc(hidden)]
mod declarations;
#[doc(hidden)]
mod driver;
#[doc(hidden)]
mod dynamic;
#[doc(hidden)]
mod encoding;
#[doc(hidden)]
pub mod engine;
mod error;
mod hint;
mod key;
#[doc(hidden)]
mod locking;
mod lookup;
mod message;
#[doc(hidden)]
mod names;
mod partition;
#[doc(hidden)]
mod prefetch;
#[doc(hidden)]
mod printable;
mod read_from;
mod reader;
#[doc(hidden)]
mod replica;
mod row;
mod setup;
#[doc(hidden)]
mod shared;
mod sink;
#[doc(hidden)]
mod slab;
mod slot;
#[doc(hidden)]
mod snapshot;
mod source;
mod state;
mod time;
mod upgrade;
mod waker;

pub use batching::BatchingSink;
pub use clock::{Clock, SystemClock};
pub use computation::{
    Batch, BroadcastChange, Combined, Combiner, Computation, Context, DROPPED, KeyContext, LATE, Output,
    RuleStatus, RuntimeContext, Timer, TimerStream,
};
pub use config::StepConfig;
pub use decimal::{Decimal, DecimalError};
pub use error::{BoxError, Error, ErrorKind, Fallible, Result};
pub use hint::did_you_mean;
pub use key::{Key, KeyType};
pub use lookup::{Fetching, Found, Lookup};
pub use message::{BadRow, Data, Message, Proto, Record};
pub use partition::{Fetch, Origin, Partition, Progress};
/// The version of `prost` that [`Proto`] takes messages of.
pub use prost;
pub use read_from::ReadFrom;
pub use reader::SourceReader;
pub use row::{Column, FromValue, Row, RowBuilder, RowError, Schema, Text, Type, Value};
pub use setup::Setup;
pub use sink::fleet::SlotCluster;
pub use sink::{
    Attachment, Barrier, Claim, JobOrigin, Messages, Prepared, Sink, SinkContext, SinkStart, SinkWriter,
};
pub use slot::Slot;
pub use source::{Lag, Positions, Source, SourceContext};
pub use state::{
    Aggregate, AggregatingState, BroadcastState, BroadcastVersion, EventQueue, ExternalState, ListState,
    MapState, Merge, ReducingState, StateChange, StateName, ValueState, WorkerState,
};
pub use time::{Date, DateTime, NanoTimestamp, Span, Time, TimeDomain, TimeError, Timestamp, Zone};
pub use upgrade::Upgrade;

//! The stream of a source, and how its time is told.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{BadRow, Fallible, Record, Source, Span, Timestamp};

use super::{Builder, Stream};
use crate::error::GraphError;
use crate::graph::Graph;
use crate::link::Port;
use crate::stored::SourceMemory;
use crate::task::{SourceSettings, SourceSocket};
use crate::topology::StepKind;

/// How far a record may be behind the latest one of its partition without being late.
///
/// Behind a stated bound, a late record is dropped and counted. The default states none: it allows no disorder, and a
/// late record fails the job unless something reads the step's `late` output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutOfOrder(Option<Span>);

impl OutOfOrder {
    /// Each partition is in order.
    pub const NEVER: Self = Self::by(Span::ZERO);

    /// By at most `span`.
    pub const fn by(span: Span) -> Self {
        Self(Some(span))
    }

    /// By at most so many seconds.
    pub const fn seconds(seconds: i64) -> Self {
        Self::by(Span::seconds(seconds))
    }
}

/// The stream of a source.
///
/// Without [`SourceStream::event_time`], a record's time is when it was read, and the watermark does not move
/// until the source ends.
pub struct SourceStream<T> {
    stream: Stream<T>,
    errors: Port<BadRow>,
    settings: Arc<Mutex<SourceSettings<T>>>,
}

flow_core::debug_by_name!(<T> for SourceStream<T>);

impl<T> Deref for SourceStream<T> {
    type Target = Stream<T>;

    fn deref(&self) -> &Stream<T> {
        &self.stream
    }
}

impl<T> From<SourceStream<T>> for Stream<T> {
    fn from(source: SourceStream<T>) -> Self {
        source.stream
    }
}

impl<T: Record> SourceStream<T> {
    pub(super) fn new(builder: &Builder, name: &str, source: impl Source<Record = T>) -> Self {
        let (main, errors, settings) =
            (Port::new(), Port::new(), Arc::new(Mutex::new(SourceSettings::default())));
        let Graph { sources, topology, .. } = &mut builder.lock().graph;
        let stage = topology.add(name, StepKind::Source, &[]);
        let stream = Stream {
            builder: builder.clone(),
            port: main.clone(),
            name: name.into(),
            sources: [sources.len()].into(),
            origins: stage.origins,
            follows_keyed_step: false,
            hops: 0,
        };
        let socket = SourceSocket {
            name: name.to_owned(),
            stage: stage.number,
            settings: settings.clone(),
            main,
            errors: errors.clone(),
            pace: Arc::default(),
        };
        sources.push(socket.plug(source));
        Self { stream, errors, settings }
    }

    /// Says when each record happened. A partition's watermark is its latest time less `out_of_order`.
    pub fn event_time(
        self,
        time_of: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
        out_of_order: OutOfOrder,
    ) -> Self {
        self.try_event_time(move |record| Ok(time_of(record)), out_of_order)
    }

    /// The same where a record may have no time, which makes it a bad row.
    pub fn try_event_time(
        self,
        time_of: impl Fn(&T) -> Fallible<Timestamp> + Send + Sync + 'static,
        OutOfOrder(out_of_order): OutOfOrder,
    ) -> Self {
        self.set(
            "out_of_order",
            "zero or more",
            out_of_order.is_none_or(|bound| bound >= Span::ZERO),
            |settings| {
                settings.time_of = Some(Arc::new(time_of));
                settings.out_of_order = out_of_order;
            },
        )
    }

    /// Stops waiting for a partition that has had nothing to read for `quiet`, until it has again.
    ///
    /// Once that goes for all of them, and an `out_of_order` is stated, event time goes on from where it stood at the pace
    /// of the clock. It does so only while the source is known to be caught up.
    pub fn idle_after(self, quiet: Span) -> Self {
        self.set("idle_after", "more than zero", quiet > Span::ZERO, |settings| {
            settings.idle_after = Some(quiet)
        })
    }

    /// With `false`, event time stands still while all partitions are [idle](Self::idle_after). That is for records which
    /// come long after they happened, as in a nightly file, and would otherwise be late.
    pub fn advance_when_idle(self, advances: bool) -> Self {
        self.settings.locked().advances_when_idle = advances;
        self
    }

    /// Makes a bad row of a record more than `ahead` past the wall clock, which would make all others late:
    /// one day unless set.
    pub fn max_ahead(self, ahead: Span) -> Self {
        self.set("max_ahead", "zero or more", ahead >= Span::ZERO, |settings| {
            settings.max_ahead = Some(ahead)
        })
    }

    /// Reads at most so many records a second in this process, evenly paced.
    pub fn max_rate(self, per_second: f64) -> Self {
        let valid = per_second > 0.0 && per_second.is_finite();
        self.set("max_rate", "more than zero", valid, |settings| settings.max_rate = Some(per_second))
    }

    /// Makes it a table. At each start, the other sources of the steps that it feeds wait until all that it has so far has been
    /// read and has arrived. Later records reach those steps as they come.
    pub fn as_table(self) -> Self {
        self.settings.locked().is_table = true;
        self
    }

    /// Makes any number of records of each, before they get their event time.
    #[doc(hidden)]
    pub fn expanding(self, expand: impl Fn(T) -> Fallible<Vec<T>> + Send + Sync + 'static) -> Self {
        self.settings.locked().expand = Some(Arc::new(expand));
        self
    }

    #[doc(hidden)]
    pub fn remembering(self, memory: impl SourceMemory + 'static) -> Self {
        self.settings.locked().memory = Some(Arc::new(memory));
        self
    }

    /// What could not be read. Unless something reads this, the first bad row fails the job.
    pub fn errors(&self) -> Stream<BadRow> {
        self.side(self.errors.clone(), "errors")
    }

    fn set(
        self,
        option: &'static str,
        wanted: &'static str,
        valid: bool,
        change: impl FnOnce(&mut SourceSettings<T>),
    ) -> Self {
        if !valid {
            self.builder.refuse(&self.name, GraphError::BadOption { option, wanted });
        }
        change(&mut self.settings.locked());
        self
    }
}

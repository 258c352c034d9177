//! A source in the graph, with the settings that the builder has given it.

use std::sync::{Arc, Mutex};

use flow_core::engine::{Expand, Fleet, Locking};
use flow_core::{BadRow, Fallible, Positions, ReadFrom, Record, Result, Slot, Source, Span, Timestamp};

use super::pace::Pace;
use super::source::SourceTask;
use crate::graph::{Graph, SourceStep};
use crate::link::Port;
use crate::run::Wiring;
use crate::stored::SourceMemory;
use crate::worker::Task;

type TimeOf<T> = Arc<dyn Fn(&T) -> Fallible<Timestamp> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct SourceSettings<T> {
    pub(crate) expand: Option<Arc<Expand<T>>>,
    pub(crate) memory: Option<Arc<dyn SourceMemory>>,
    pub(crate) time_of: Option<TimeOf<T>>,
    /// None if the job states no bound.
    pub(crate) out_of_order: Option<Span>,
    pub(crate) idle_after: Option<Span>,
    pub(crate) advances_when_idle: bool,
    /// If the job has set it.
    pub(crate) max_ahead: Option<Span>,
    pub(crate) max_rate: Option<f64>,
    pub(crate) is_table: bool,
}

impl<T> Default for SourceSettings<T> {
    fn default() -> Self {
        // A day covers a clock that is set to the wrong time zone.
        Self {
            expand: None,
            memory: None,
            time_of: None,
            out_of_order: None,
            idle_after: None,
            advances_when_idle: true,
            max_ahead: None,
            max_rate: None,
            is_table: false,
        }
    }
}

impl<T> SourceSettings<T> {
    /// After how long a silence event time goes on by the clock, if it does.
    pub(super) fn advances_after(&self) -> Option<Span> {
        self.idle_after.filter(|_| self.advances_when_idle && self.out_of_order.is_some())
    }
}

pub(super) const USUAL_MAX_AHEAD: Span = Span::days(1);

pub(crate) struct SourceNode<S: Source> {
    pub(crate) socket: SourceSocket<S::Record>,
    pub(crate) source: Arc<S>,
}

/// A source's place in the graph. It stays when the source is replaced, for a slot or in a test.
#[derive(Clone)]
pub(crate) struct SourceSocket<T> {
    pub(crate) name: String,
    pub(crate) stage: usize,
    pub(crate) settings: Arc<Mutex<SourceSettings<T>>>,
    pub(crate) main: Port<T>,
    pub(crate) errors: Port<BadRow>,
    /// Shared by all slots of the process.
    pub(crate) pace: Arc<Pace>,
}

impl<T: Record> SourceSocket<T> {
    pub(crate) fn plug(&self, source: impl Source<Record = T>) -> Arc<dyn SourceStep> {
        Arc::new(SourceNode { socket: self.clone(), source: Arc::new(source) })
    }
}

impl<S: Source> SourceNode<S> {
    pub(super) fn settings(&self) -> SourceSettings<S::Record> {
        self.socket.settings.locked().clone()
    }
}

impl<S: Source> SourceStep for SourceNode<S> {
    fn name(&self) -> &str {
        &self.socket.name
    }

    fn has_event_time(&self) -> bool {
        self.settings().time_of.is_some()
    }

    fn states_no_bound(&self) -> bool {
        self.has_event_time() && self.settings().out_of_order.is_none()
    }

    fn is_table(&self) -> bool {
        self.settings().is_table
    }

    fn is_bounded(&self) -> bool {
        self.source.is_bounded()
    }

    fn partitions(&self) -> Fallible<Vec<String>> {
        self.source.partitions()
    }

    fn start_position(&self, partition: &str) -> Option<Vec<u8>> {
        self.source.start_position(partition)
    }

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        self.source.resuming(positions)
    }

    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible {
        self.source.check_finished(partition, position)
    }

    fn seek(&self, partition: &str, current: Option<&[u8]>, place: &ReadFrom) -> Fallible<Option<Vec<u8>>> {
        self.source.seek(partition, current, place)
    }

    fn max_ahead(&self) -> Span {
        self.settings().max_ahead.unwrap_or(USUAL_MAX_AHEAD)
    }

    fn memory(&self) -> Option<Arc<dyn SourceMemory>> {
        self.settings().memory
    }

    fn is_piped(&self, partition: &str) -> bool {
        self.source.is_piped(partition)
    }

    fn stirred(&self) -> Vec<String> {
        self.source.stirred()
    }

    fn set_memory(&self, bytes: usize) {
        self.source.set_memory(bytes);
    }

    fn would_read(&self, file: &std::path::Path) -> bool {
        self.source.would_read(file)
    }

    fn checkpointed(&self, positions: &Positions<'_>) {
        self.source.checkpointed(positions);
    }

    fn warnings(&self) -> Vec<String> {
        self.source.warnings()
    }

    fn for_slot(&self, slot: Slot) -> Option<Arc<dyn SourceStep>> {
        Some(self.socket.plug(self.source.for_slot(slot)?))
    }

    fn record_type(&self) -> String {
        flow_core::engine::short_type_name::<S::Record>()
    }

    fn socket(&self) -> &dyn std::any::Any {
        &self.socket
    }

    fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        self.source.fleet()
    }

    fn task(&self, index: usize, graph: &Graph, wiring: &mut Wiring<'_>) -> Result<Box<dyn Task>> {
        Ok(Box::new(SourceTask::new(self, index, graph, wiring)?))
    }
}

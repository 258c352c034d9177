//! Streams of changes on their way to a step's broadcast states.
//!
//! All changes of one state first pass one worker. That puts them in one order and decides which are late, so that every
//! copy of the state gets the very same.

use std::sync::Arc;

use flow_core::engine::{Declarations, EntryChange, RecordType};
use flow_core::{Computation, Context, Data, Fallible, Key, Proto, Record, Setup, Timestamp, did_you_mean};

use super::stream::Stream;
use crate::error::GraphError;
use crate::graph::Graph;
use crate::link::{Broadcasting, Edge, KeyedChange, Routing, Shuffle, Wire};
use crate::shuffle::Packer;
use crate::stored::{FEEDS, UNION};
use crate::task::Replication;

/// A stream that has been given for a broadcast state.
#[derive(Clone)]
pub(super) struct Feed {
    pub(super) name: String,
    record: RecordType,
    pub(super) changes: Stream<Proto<EntryChange>>,
}

impl Feed {
    pub(super) fn new<K: Data, V: Data>(name: &str, changes: &Stream<(K, Option<V>)>) -> Self {
        let changes = changes.unnamed("with_broadcast", |message, out| {
            let (key, value) = message.value;
            out.emit(message.time, Proto(EntryChange::new(&key, value.as_ref())?));
            Ok(())
        });
        Self { name: name.to_owned(), record: RecordType::of::<(K, Option<V>)>(), changes }
    }
}

/// The changes of one broadcast state, once they are in order.
pub(super) struct Ordered {
    pub(super) name: String,
    pub(super) record: RecordType,
    pub(super) changes: Stream<KeyedChange>,
    /// Whether both they and the step's rows have event time. If not, each change holds as soon as it arrives.
    pub(super) is_timed: bool,
}

pub(super) struct Ordering {
    replication: Arc<Replication>,
    is_timed: bool,
}

impl Ordering {
    pub(super) fn new(setup: &mut Setup<Self>, step: &str, is_timed: bool) -> Self {
        setup.setting(UNION, "");
        setup.setting(FEEDS, step);
        setup.allow_no_event_time();
        Self { replication: setup.shared(), is_timed }
    }
}

impl Computation for Ordering {
    type Key = ();
    type Input = Proto<EntryChange>;
    type Output = KeyedChange;

    fn on_message(&mut self, mut change: Proto<EntryChange>, ctx: &mut Context<Self>) -> Fallible {
        change.is_late = !self.is_timed || ctx.is_late() || ctx.time() < self.replication.watermark();
        if change.is_late && self.is_timed {
            tracing::info!(
                "a broadcast change dated {} came late, so it applies only from now on",
                ctx.time()
            );
        }
        ctx.emit_at(if self.is_timed { ctx.time() } else { Timestamp::MIN }, (Key::default(), change));
        Ok(())
    }
}

impl Ordered {
    pub(super) fn of(feed: &Feed, changes: Stream<KeyedChange>, is_timed: bool) -> Self {
        Self { name: feed.name.clone(), record: feed.record.clone(), changes, is_timed }
    }

    /// Puts `all` in the order of the states that they are for.
    pub(super) fn fit(all: &mut [Self], declared: &Declarations) -> Result<(), GraphError> {
        let place = |one: &Self| declared.broadcasts.iter().position(|state| state.name == one.name);
        for one in &*all {
            let name = one.name.clone();
            let Some(state) = place(one).map(|place| &declared.broadcasts[place]) else {
                let hint = did_you_mean(&name, declared.broadcasts.iter().map(|state| &state.name));
                return Err(GraphError::UnknownBroadcast { name, hint });
            };
            if state.record.id != one.record.id {
                let (declared, given) = (state.record.name.clone(), one.record.name.clone());
                return Err(GraphError::BroadcastType { name, declared, given });
            }
        }
        all.sort_by_key(place);
        declared.broadcasts.iter().try_for_each(|state| {
            match all.iter().filter(|one| one.name == state.name).count() {
                1 => Ok(()),
                streams => Err(GraphError::BroadcastStreams { name: state.name.clone(), streams }),
            }
        })
    }

    /// Leads the changes to every worker of `step`, whose other inputs carry `T`.
    pub(super) fn connect<T: Record>(&self, step: &str, graph: &mut Graph) -> Edge {
        let edge =
            Edge { id: graph.edges, routing: Routing::ToAll, senders_agree: true, is_table: !self.is_timed };
        graph.edges += 1;
        let wire = Wire::<Proto<EntryChange>>::new(String::new());
        let sources =
            self.changes.sources.iter().filter_map(|&source| Some(graph.sources.get(source)?.name()));
        let onward =
            move |wiring: &mut crate::run::Wiring<'_>| Box::new(Broadcasting::<T>::new(edge, wiring)) as _;
        let meaning = format!("broadcast {}", self.name);
        graph.shuffles.push(Shuffle::new(step, &meaning, edge, &wire, sources.collect(), onward));
        let step: Arc<str> = step.into();
        self.changes.port.add_reader(Arc::new(move |wiring| {
            Ok(match &wiring.run.slot_context {
                Some(_) => Box::new(Packer::new(step.clone(), Arc::new(Ok), wire.clone(), edge, wiring)),
                None => onward(wiring),
            })
        }));
        edge
    }
}

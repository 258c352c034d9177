//! A stream, and the steps that need no key.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::engine::RecordType;
use flow_core::{
    BadRow, Computation, Context, Fallible, Key, Message, Record, Setup, Sink, StepConfig, Timestamp,
};

use super::keyed::Input;
use super::{Builder, StepStream};
use crate::error::GraphError;
use crate::link::{Emitter, Port, Routing, SinkLink, SinkNode, Transform};
use crate::live::{Recorder, TapPoint};
use crate::monitor::Counted;
use crate::stored::UNION;
use crate::topology::{Origin, Stage, StepKind};

/// Records of type `T`, each with an event time. Any number of steps may read one stream.
pub struct Stream<T> {
    pub(super) builder: Builder,
    pub(super) port: Port<T>,
    /// That of the nearest named step upstream, unless renamed.
    pub(super) name: Arc<str>,
    pub(super) sources: BTreeSet<usize>,
    pub(super) origins: Vec<Origin>,
    /// Whether its watermark is that of a keyed step.
    pub(super) follows_keyed_step: bool,
    /// The most keyed steps that a row has passed on its way here.
    pub(super) hops: usize,
}

flow_core::debug_by_name!(<T> for Stream<T>);

impl<T> Stream<T> {
    /// Another stream from the same place.
    pub(super) fn sibling<U>(&self, port: Port<U>, name: Arc<str>) -> Stream<U> {
        Stream {
            builder: self.builder.clone(),
            port,
            name,
            sources: self.sources.clone(),
            origins: self.origins.clone(),
            follows_keyed_step: self.follows_keyed_step,
            hops: self.hops,
        }
    }

    pub(super) fn has_event_time(&self) -> bool {
        self.builder.lock().graph.source_without_time(&self.sources).is_none()
    }

    /// Another output of the step whose main output this is.
    pub(super) fn side<U>(&self, port: Port<U>, output: &str) -> Stream<U> {
        let origins = self.origins.iter().map(|origin| origin.of_output(output)).collect();
        Stream { origins, ..self.sibling(port, format!("{}.{output}", self.name).into()) }
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        self.sibling(self.port.clone(), self.name.clone())
    }
}

impl<T: Record> Stream<T> {
    /// Changes each record.
    pub fn map<U: Record>(&self, change: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.unnamed("map", move |message, out| {
            out.emit(message.time, change(message.value));
            Ok(())
        })
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Stream<T> {
        self.unnamed("filter", move |message, out| {
            if keep(&message.value) {
                out.emit(message.time, message.value);
            }
            Ok(())
        })
    }

    /// Changes each record, or drops it.
    pub fn filter_map<U: Record>(
        &self,
        change: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.unnamed("filter_map", move |message, out| {
            if let Some(value) = change(message.value) {
                out.emit(message.time, value);
            }
            Ok(())
        })
    }

    /// Shows each record to `look`, and passes it on. After a crash, `look` sees some records again.
    pub fn inspect(&self, look: impl Fn(&T) + Send + Sync + 'static) -> Stream<T> {
        self.unnamed("inspect", move |message, out| {
            look(&message.value);
            out.emit(message.time, message.value);
            Ok(())
        })
    }

    /// Turns each record into any number of records.
    pub fn flat_map<U: Record, I>(&self, expand: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<U>
    where
        I: IntoIterator<Item = U>,
    {
        self.unnamed("flat_map", move |message, out| {
            for value in expand(message.value) {
                out.emit(message.time, value);
                out.pass_on_if_many()?;
            }
            Ok(())
        })
    }

    /// Changes each record, and may fail as [`Self::try_filter_map`] does.
    pub fn try_map<U: Record>(
        &self,
        name: &str,
        change: impl Fn(T) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U> {
        self.try_filter_map(name, move |value, _| change(value).map(Some))
    }

    /// Changes or drops each record, and may fail. An error that is a [`BadRow`] goes to the step's
    /// [`errors`](StepStream::errors) if those are read; any other fails the job.
    pub fn try_filter_map<U: Record>(
        &self,
        name: &str,
        change: impl Fn(T, Timestamp) -> Fallible<Option<U>> + Send + Sync + 'static,
    ) -> StepStream<U> {
        self.try_filter_map_weighing(name, |_| 0, change)
    }

    /// The same for a step that may make records larger. It passes them on once they `weigh` much, and not a batch at a time.
    #[doc(hidden)]
    pub fn try_filter_map_weighing<U: Record>(
        &self,
        name: &str,
        weigh: impl Fn(&U) -> usize + Send + Sync + 'static,
        change: impl Fn(T, Timestamp) -> Fallible<Option<U>> + Send + Sync + 'static,
    ) -> StepStream<U> {
        let errors = Port::new();
        let stage = self.builder.lock().graph.topology.add(name, StepKind::Computation, &[&self.origins]);
        let stream = self.transform(name.into(), Some(&stage), errors.clone(), move |message, out| {
            if let Some(value) = change(message.value, message.time)? {
                let bytes = weigh(&value);
                out.emit(message.time, value);
                out.pass_on_if_heavy(bytes)?;
            }
            Ok(())
        });
        StepStream::stateless(Stream { origins: stage.origins, ..stream.named(name) }, errors)
    }

    /// A step that gives `emit` any number of records for each. If it then fails with a bad row, those stay.
    #[doc(hidden)]
    pub fn try_flat_map_weighing<U: Record>(
        &self,
        name: &str,
        weigh: impl Fn(&U) -> usize + Send + Sync + 'static,
        expand: impl Fn(T, &mut dyn FnMut(U) -> Fallible) -> Fallible + Send + Sync + 'static,
    ) -> StepStream<U> {
        let errors = Port::new();
        let stage = self.builder.lock().graph.topology.add(name, StepKind::Computation, &[&self.origins]);
        let stream = self.transform(name.into(), Some(&stage), errors.clone(), move |message, out| {
            expand(message.value, &mut |value| {
                let bytes = weigh(&value);
                out.emit(message.time, value);
                out.pass_on_if_heavy(bytes)?;
                Ok(out.pass_on_if_many()?)
            })
        });
        StepStream::stateless(Stream { origins: stage.origins, ..stream.named(name) }, errors)
    }

    /// The same stream under the name by which a computation that reads it knows it.
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// The records of both streams. Its watermark is the lesser of theirs.
    pub fn union(&self, other: &Self) -> Self {
        self.union_all([other])
    }

    /// The same for any number of streams, in one step.
    pub fn union_all<'a>(&'a self, others: impl IntoIterator<Item = &'a Self>) -> Self {
        let all: Vec<_> = std::iter::once(self).chain(others).collect();
        let names: Vec<_> = all.iter().map(|stream| &*stream.name).collect();
        let name = format!("{} #{}", names.join(" + "), self.builder.lock().graph.computations.len());
        let factory = Arc::new(|setup: &mut Setup<Union<T>>| {
            setup.setting(UNION, "");
            Ok(Union(PhantomData))
        });
        let inputs = all.into_iter().map(Self::unkeyed_input).collect();
        let union =
            StepStream::computation(&name, StepConfig::new(), factory, inputs, Vec::new(), Routing::Forward);
        union.named(&self.name)
    }

    /// Runs a computation that has no keyed state and no timers on each worker's own records.
    pub fn process_unkeyed<C: Computation<Key = (), Input = T>>(
        &self,
        name: &str,
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> StepStream<C::Output> {
        StepStream::computation(
            name,
            StepConfig::new(),
            Arc::new(create),
            vec![self.unkeyed_input()],
            Vec::new(),
            Routing::Forward,
        )
    }

    /// Writes the stream to `sink`.
    pub fn sink(&self, name: &str, sink: impl Sink<T>) {
        let (name, sink) = (name.to_owned(), Arc::new(SinkNode::new(sink)));
        self.builder.lock().graph.topology.add(&name, StepKind::Sink, &[&self.origins]);
        let replaced = self.builder.lock().graph.sinks.insert(name.clone(), sink);
        if replaced.is_some() {
            self.builder.refuse(&name, GraphError::SameName { name: name.clone() });
        }
        self.port.add_reader(Arc::new(move |wiring| {
            Ok(Box::new(SinkLink::new(
                &name,
                wiring.worker,
                wiring.run.counters.get(Counted::Written, &name),
                wiring.run,
            )?))
        }));
    }

    /// Lets `flow tap` and [`LiveJob::tap`](crate::LiveJob::tap) sample this stream by `name`. It costs nothing until they do.
    pub fn tappable(&self, name: &str) -> &Self
    where
        T: serde::Serialize,
    {
        self.tappable_as(name, None)
    }

    /// The same for rows of `schema`. The first stream of a name keeps it.
    #[doc(hidden)]
    pub fn tappable_as(&self, name: &str, schema: Option<flow_core::Schema>) -> &Self
    where
        T: serde::Serialize,
    {
        if let Entry::Vacant(free) = self.builder.lock().graph.tap_points.entry(name.to_owned()) {
            self.port
                .add_tap_point(free.insert(TapPoint::new(RecordType::serializable::<T>(), schema)).clone());
        }
        self
    }

    /// Fails the building of the pipeline, for an operator that was given what it cannot work with.
    #[doc(hidden)]
    pub fn refuse(&self, step: &str, error: flow_core::Error) {
        self.builder.refuse(step, error);
    }

    pub(super) fn unnamed<U: Record, F>(&self, kind: &str, apply: F) -> Stream<U>
    where
        F: Fn(Message<T>, &mut Emitter<U>) -> Fallible + Send + Sync + 'static,
    {
        self.transform(format!("{kind} after {}", self.name).into(), None, Port::new(), apply)
    }

    fn transform<U: Record, F>(
        &self,
        name: Arc<str>,
        stage: Option<&Stage>,
        errors: Port<BadRow>,
        apply: F,
    ) -> Stream<U>
    where
        F: Fn(Message<T>, &mut Emitter<U>) -> Fallible + Send + Sync + 'static,
    {
        let (stream, apply) = (self.sibling(Port::new(), self.name.clone()), Arc::new(apply));
        let (port, stage) = (stream.port.clone(), stage.map(|stage| (stage.number, stage.is_entry[0])));
        self.port.add_reader(Arc::new(move |wiring| {
            let ((number, is_entry), counters) = (stage.unwrap_or_default(), &wiring.run.counters);
            let entered = counters.get_if(is_entry, Counted::Entered, &name);
            let emitted = counters.get_if(stage.is_some(), Counted::Emitted(number), &name);
            let out = Emitter::new(port.link(wiring)?, emitted);
            let errors =
                errors.link_if_read(wiring)?.map(|link| (link, wiring.run.counters.get(Counted::Bad, &name)));
            let recorder = Recorder::new(&wiring.run.controls.live, &name);
            Ok(Box::new(Transform {
                name: name.clone(),
                apply: apply.clone(),
                entered,
                out,
                errors,
                recorder,
            }))
        }));
        stream
    }

    fn unkeyed_input(&self) -> Input<T> {
        let key = Key::default();
        Input::new(self, None, move |value| Ok((key.clone(), value)))
    }
}

/// Its input gate does all the work: aligning the barriers and watermarks of two streams.
struct Union<T>(PhantomData<fn(T)>);

impl<T: Record> Computation for Union<T> {
    type Key = ();
    type Input = T;
    type Output = T;

    fn on_message(&mut self, message: T, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(message);
        Ok(())
    }
}

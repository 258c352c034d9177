//! The outputs of a named step.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use flow_core::engine::{
    Declarations, Driver, Factory, Payload, Placement, RecordType, SideOutput, short_type_name,
};
use flow_core::{BadRow, Computation, KeyType, Record, StepConfig, did_you_mean};

use super::Stream;
use super::broadcast::Ordered;
use super::keyed::{Input, MakeCombiner};
use crate::error::GraphError;
use crate::link::{Edge, Exchange, Port, Routing, Shuffle};
use crate::run::Wiring;
use crate::stored::{SHUFFLE, UNION};
use crate::task::{ComputationNode, SidePort, SidePorts};
use crate::topology::StepKind;

/// The main output of a named step, which also leads to its other outputs.
pub struct StepStream<T> {
    main: Stream<T>,
    errors: Port<BadRow>,
    declared: Vec<SideOutput>,
    sides: SidePorts,
}

flow_core::debug_by_name!(<T> for StepStream<T>);

impl<T> Deref for StepStream<T> {
    type Target = Stream<T>;

    fn deref(&self) -> &Stream<T> {
        &self.main
    }
}

/// Keeps the main output alone.
impl<T> From<StepStream<T>> for Stream<T> {
    fn from(step: StepStream<T>) -> Self {
        step.main
    }
}

impl<T: Record> StepStream<T> {
    /// The rows that the step set aside. Unless something reads this, the first of them fails the job.
    pub fn errors(&self) -> Stream<BadRow> {
        self.main.side(self.errors.clone(), "errors")
    }

    /// An output that the computation declared with [`Setup::output`](flow_core::Setup::output), or the changes
    /// of an external state.
    pub fn side_output<U: Record>(&self, name: &str) -> Stream<U> {
        if let Some(declared) = self.find(name).filter(|declared| declared.record.id != TypeId::of::<U>()) {
            let (output, declared) = (name.to_owned(), declared.record.name.clone());
            self.refuse(
                &self.name,
                GraphError::OutputType { output, declared, wanted: short_type_name::<U>() }.into(),
            );
        }
        self.side(name, SidePort::typed)
    }

    /// A side output whose type the caller does not know.
    #[doc(hidden)]
    pub fn boxed_output(&self, name: &str) -> Option<(Stream<Payload>, RecordType)> {
        let declared = self.find(name)?;
        Some((self.side(name, |port| SidePort::boxed(port, declared.take_boxed)), declared.record.clone()))
    }

    fn find(&self, name: &str) -> Option<&SideOutput> {
        let found = self.declared.iter().find(|declared| declared.name == name);
        if found.is_none() {
            let hint = did_you_mean(name, self.declared.iter().map(|declared| &declared.name));
            self.refuse(&self.name, GraphError::UnknownOutput { output: name.to_owned(), hint }.into());
        }
        found
    }

    fn side<U: Record>(&self, name: &str, create: impl FnOnce(Port<U>) -> SidePort) -> Stream<U> {
        let port = self.sides.port(name, || create(Port::new()));
        let port = (&*port as &dyn Any).downcast_ref::<Port<U>>().cloned().unwrap_or_else(Port::new);
        self.main.side(port, name)
    }

    pub(super) fn stateless(main: Stream<T>, errors: Port<BadRow>) -> Self {
        Self { main, errors, declared: Vec::new(), sides: SidePorts::default() }
    }

    pub(super) fn computation<C: Computation<Output = T>>(
        name: &str,
        config: StepConfig,
        factory: Factory<C>,
        inputs: Vec<Input<C::Input>>,
        mut broadcasts: Vec<Ordered>,
        routing: Routing,
    ) -> Self {
        let builder = inputs[0].origin.builder.clone();
        let others = inputs.iter().map(|input| &input.origin.builder);
        let mut others = others.chain(broadcasts.iter().map(|broadcast| &broadcast.changes.builder));
        if others.any(|other| !Arc::ptr_eq(&other.0, &builder.0)) {
            builder.refuse(name, GraphError::TwoPipelines);
        }
        let (mut declared, combines) = match Driver::new(&factory, &config, Placement::alone(name)) {
            Ok(driver) => (driver.declared().clone(), driver.into_combiner().is_some()),
            Err(error) => {
                builder.refuse(name, error);
                (Declarations::default(), false)
            }
        };
        if let Some(state) = declared.states.first().filter(|_| routing == Routing::Forward) {
            builder.refuse(name, GraphError::NotKeyed { state: state.name.clone() });
        }
        if let Err(error) = declared.check_types::<C::Key>() {
            builder.refuse(name, error);
        }
        if let Err(error) = Ordered::fit(&mut broadcasts, &declared) {
            builder.refuse(name, error);
        }
        if let Some(shape) = C::Key::shape() {
            declared.settings.entry("key".to_owned()).or_insert_with(|| shape.to_string());
        }
        let are_tables = tables_among(&inputs, &declared);
        let [sources, tables] = [false, true].map(|wanted| {
            let chosen = inputs.iter().zip(&are_tables).filter(|(_, is_table)| **is_table == wanted);
            chosen.flat_map(|(input, _)| &input.origin.sources).copied().collect::<BTreeSet<usize>>()
        });
        let origins = inputs.iter().map(|input| &input.origin.origins[..]);
        let origins: Vec<_> =
            origins.chain(broadcasts.iter().map(|broadcast| &broadcast.changes.origins[..])).collect();
        let stage = match declared.settings.contains_key(UNION) {
            true => builder.lock().graph.topology.add_unnamed(&origins),
            false => builder.lock().graph.topology.add(name, StepKind::Computation, &origins),
        };
        let hops = inputs.iter().map(|input| input.origin.hops);
        let hops = hops.chain(broadcasts.iter().map(|broadcast| broadcast.changes.hops)).max().unwrap_or(0);
        let main = Stream {
            hops: hops + usize::from(routing == Routing::ByKey),
            origins: stage.origins.clone(),
            builder: builder.clone(),
            port: Port::new(),
            name: name.into(),
            sources: sources.clone(),
            follows_keyed_step: routing == Routing::ByKey
                || inputs.iter().all(|input| input.origin.follows_keyed_step),
        };
        let step = Self {
            main,
            errors: Port::new(),
            declared: declared.outputs.clone(),
            sides: SidePorts::default(),
        };

        let combiner: MakeCombiner<C::Input> = {
            let (name, factory, config, sides) =
                (name.to_owned(), factory.clone(), config.clone(), step.sides.clone());
            let late: Vec<_> =
                declared.outputs.iter().filter(|one| one.is_late()).map(|one| one.name.clone()).collect();
            let may_combine = combines && !declared.prefers_time_order;
            // Rows that turn out to be late cannot be taken apart again.
            Arc::new(move || match may_combine && late.iter().all(|late| sides.get(late).is_none()) {
                true => Ok(Driver::new(&factory, &config, Placement::alone(&name))?.into_combiner()),
                false => Ok(None),
            })
        };

        let graph = &mut builder.lock().graph;
        graph.hops = graph.hops.max(step.main.hops);
        let connect = |(index, input): (usize, &Input<C::Input>)| {
            let edge = Edge {
                id: graph.edges,
                routing,
                senders_agree: input.origin.follows_keyed_step,
                is_table: are_tables[index],
            };
            graph.edges += 1;
            (input.connect)(edge, combiner.clone());
            if let Some(wire) = &input.wire {
                let settings = declared.settings.iter().map(|(name, value)| format!("{name}={value}"));
                let meaning = format!("{index} {}", settings.collect::<Vec<_>>().join(" "));
                let sources =
                    input.origin.sources.iter().filter_map(|&source| Some(graph.sources.get(source)?.name()));
                let weigh = wire.weigh;
                let onward = move |wiring: &mut Wiring<'_>| {
                    Box::new(Exchange::new(SHUFFLE.into(), Arc::new(Ok), weigh, edge, wiring)) as _
                };
                graph.shuffles.push(Shuffle::new(name, &meaning, edge, wire, sources.collect(), onward));
            }
            (input.origin.name.to_string(), edge)
        };
        let input_sources = inputs.iter().map(|input| input.origin.sources.clone()).collect();
        let inputs = inputs.iter().enumerate().map(connect).collect();
        let broadcast_sources = broadcasts.iter().flat_map(|one| &one.changes.sources).copied().collect();
        let broadcasts = broadcasts.iter().map(|one| one.connect::<C::Input>(name, graph)).collect();
        let (main, errors, sides) = (step.main.port.clone(), step.errors.clone(), step.sides.clone());
        let name = name.to_owned();
        let node = ComputationNode {
            name,
            stage,
            config,
            factory,
            declared,
            inputs,
            input_sources,
            broadcasts,
            broadcast_sources,
            routing,
            sources,
            tables,
            main,
            errors,
            sides,
        };
        graph.computations.push(Arc::new(node));
        step
    }
}

/// For each input, whether its step only looks things up in it. One input at least must be left to give the time.
fn tables_among<T>(inputs: &[Input<T>], declared: &Declarations) -> Vec<bool> {
    let graph = &inputs[0].origin.builder.lock().graph;
    let is_table = |input: &Input<T>| {
        input
            .origin
            .sources
            .iter()
            .all(|&source| graph.sources.get(source).is_some_and(|source| source.is_table()))
    };
    let has_stream = !inputs.iter().all(is_table);
    inputs.iter().map(|input| declared.looks_up_tables && has_stream && is_table(input)).collect()
}

//! A computation in the graph.

use std::collections::BTreeSet;

use flow_core::engine::{Declarations, Factory};
use flow_core::{BadRow, Computation, Result, StepConfig};

use super::computation::ComputationTask;
use super::outputs::SidePorts;
use crate::graph::{ComputationStep, Graph};
use crate::link::{Edge, Port, Routing};
use crate::run::Wiring;
use crate::topology::Stage;
use crate::worker::Task;

pub(crate) struct ComputationNode<C: Computation> {
    pub(crate) name: String,
    pub(crate) stage: Stage,
    pub(crate) config: StepConfig,
    pub(crate) factory: Factory<C>,
    pub(crate) declared: Declarations,
    pub(crate) inputs: Vec<(String, Edge)>,
    /// The indexes of the sources behind each input.
    pub(crate) input_sources: Vec<BTreeSet<usize>>,
    /// One for each broadcast state, in their order.
    pub(crate) broadcasts: Vec<Edge>,
    pub(crate) broadcast_sources: BTreeSet<usize>,
    pub(crate) routing: Routing,
    pub(crate) sources: BTreeSet<usize>,
    pub(crate) tables: BTreeSet<usize>,
    pub(crate) main: Port<C::Output>,
    pub(crate) errors: Port<BadRow>,
    pub(crate) sides: SidePorts,
}

impl<C: Computation> ComputationStep for ComputationNode<C> {
    fn name(&self) -> &str {
        &self.name
    }

    fn declared(&self) -> &Declarations {
        &self.declared
    }

    fn sources(&self) -> &BTreeSet<usize> {
        &self.sources
    }

    fn tables(&self) -> &BTreeSet<usize> {
        &self.tables
    }

    fn broadcast_sources(&self) -> &BTreeSet<usize> {
        &self.broadcast_sources
    }

    fn is_keyed(&self) -> bool {
        self.routing == Routing::ByKey
    }

    fn drops_late_rows(&self) -> bool {
        self.declared.outputs.iter().any(|output| output.is_late() && self.sides.get(&output.name).is_none())
    }

    fn task(&self, graph: &Graph, wiring: &mut Wiring<'_>) -> Result<Box<dyn Task>> {
        Ok(Box::new(ComputationTask::new(self, graph, wiring)?))
    }
}

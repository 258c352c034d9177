//! Turns a plan into a pipeline.

mod accumulators;
mod calc;
mod function;
mod join;
mod keys;
mod lookup;
mod ordered;
mod overflow;
mod relational;
mod relational_join;
mod retime;
mod running;
mod source;
mod spelling;
mod stand_ins;
mod upgrades;
mod values;
mod window;

use std::rc::Rc;

use flow_connector::engine::Endpoint;
use flow_core::{BadRow, Fallible, Record, Row, Schema};
use flow_options::engine::{Checked, Fault};
use flow_runtime::{Pipeline, StepStream, Stream};

use crate::Registry;
use crate::operator::Operator;
use crate::plan::{Node, Plan, Relation, Site};
pub use stand_ins::{EmptyStandIns, StandIns};

/// Attaches a side output, given its name and its schema.
type Sides = Rc<dyn Fn(&str, Schema) -> Stream<Row>>;

/// What a node has become.
struct Lowered {
    rows: Stream<Row>,
    /// Each place in it where a row can fail.
    errors: Vec<Stream<BadRow>>,
    sides: Option<Sides>,
}

impl Lowered {
    fn plain(rows: Stream<Row>) -> Self {
        Self { rows, errors: Vec::new(), sides: None }
    }

    /// A step whose side outputs are rows, after the `errors` of what led up to it.
    fn of_step(step: StepStream<Row>, mut errors: Vec<Stream<BadRow>>) -> Self {
        errors.push(step.errors());
        Self { rows: (*step).clone(), errors, sides: Some(rows_beside(Rc::new(step))) }
    }
}

fn rows_beside<T: Record>(step: Rc<StepStream<T>>) -> Sides {
    Rc::new(move |output, _| step.side_output(output))
}

struct Lowering<'a, 's> {
    plan: &'a Plan,
    registry: &'a Registry,
    stand_ins: Option<&'s mut dyn StandIns>,
    pipeline: &'a Pipeline,
    given: &'a [Stream<Row>],
    /// One for each node so far.
    done: Vec<Lowered>,
}

impl Plan {
    /// Builds the pipeline. No source or sink is touched until that runs.
    pub fn lower(&self, registry: &Registry, stand_ins: Option<&mut dyn StandIns>) -> Checked<Pipeline> {
        let pipeline = Pipeline::new(&self.name);
        self.lower_onto(&pipeline, &[], registry, stand_ins).map(|_| pipeline)
    }

    /// Adds its nodes to a pipeline that has the streams `given`, and gives the rows of each node.
    pub fn lower_onto(
        &self,
        pipeline: &Pipeline,
        given: &[Stream<Row>],
        registry: &Registry,
        stand_ins: Option<&mut dyn StandIns>,
    ) -> Checked<Vec<Stream<Row>>> {
        let mut lowering = Lowering { plan: self, registry, stand_ins, pipeline, given, done: Vec::new() };
        for node in &self.nodes {
            let lowered = lowering.node(node).map_err(|fault| node.site.fault(fault))?;
            lowering.check(&node.site)?;
            lowering.done.push(lowered);
        }
        lowering.open_to_taps();
        self.descriptions.iter().for_each(|description| lowering.pipeline.describe(description.clone()));
        Ok(lowering.done.into_iter().map(|lowered| lowered.rows).collect())
    }
}

impl Lowering<'_, '_> {
    fn node(&mut self, node: &Node) -> Fallible<Lowered> {
        let inputs: Vec<_> = node.inputs.iter().map(|input| self.rows(input)).collect();
        let step = &node.site.step;
        Ok(match &node.operator {
            Operator::Source(source) => self.source(node, source)?,
            Operator::Calc(calc) => calc::calc(step, &inputs[0], calc.clone()),
            Operator::Unnest(unnest, calc) => calc::unnest(step, &inputs[0], unnest.clone(), calc.clone()),
            Operator::Relabel => {
                let schema = node.schema;
                Lowered::plain(inputs[0].map(move |row| Row::of_values(schema, row.into_values())))
            }
            Operator::Union => {
                Lowered::plain(inputs[1..].iter().fold(inputs[0].clone(), |all, one| all.union(one)))
            }
            Operator::Dedupe { key, within } => ordered::dedupe(node, &inputs, key, *within),
            Operator::Window(window) => window::window(node, &inputs, window),
            Operator::Join(join) => join::join(node, &inputs, join),
            Operator::Lookup(plan) => lookup::lookup(node, &inputs[0], plan, self.registry)?,
            Operator::Pattern(matching) => {
                ordered::pattern(node, &inputs, matching, |output| self.plan.is_read(self.done.len(), output))
            }
            Operator::Rules(rules) => ordered::rules(node, &inputs, rules),
            Operator::Function(call) => function::function(node, inputs, call, self.registry)?,
            Operator::Relational(relational) => {
                let onward = || self.plan.calcs_after(self.done.len());
                let has_mini_batches = self.plan.allows_mini_batches(self.done.len());
                Lowered::plain(relational::relational(node, &inputs, relational, has_mini_batches, onward))
            }
            Operator::Retime(retiming) => Lowered::plain(retime::retime(node, &inputs[0], retiming.clone())),
            Operator::Values(rows) => {
                Lowered::plain(self.pipeline.source(step, values::Values(rows.as_slice().into())).into())
            }
            Operator::Given(index) => Lowered::plain(self.given[*index].clone()),
            Operator::Side(output) => match &self.done[node.inputs[0].node].sides {
                Some(sides) => Lowered::plain(sides(output, node.schema)),
                None => return Err(Fault::unknown("output", output, [""; 0]).into()),
            },
            Operator::Errors => Lowered::plain(self.errors(node, &inputs[0])),
            Operator::Sink(endpoint) => {
                self.sink(node, endpoint.as_deref(), &inputs[0])?;
                Lowered::plain(inputs[0].clone())
            }
        })
    }

    /// A step's name stands for the rows of its last node. A sink has its name only if no other step does.
    fn open_to_taps(&self) {
        let mut nodes: Vec<_> = self.plan.nodes.iter().zip(&self.done).rev().collect();
        nodes.sort_by_key(|(node, _)| node.site.kind == "sink");
        for (node, lowered) in nodes {
            let name = match &node.operator {
                Operator::Side(output) => format!("{}.{output}", node.site.step),
                Operator::Errors => format!("{}.errors", node.site.step),
                _ => node.site.step.clone(),
            };
            lowered.rows.tappable_as(&name, Some(node.schema));
        }
    }

    fn rows(&self, relation: &Relation) -> Stream<Row> {
        let rows = &self.done[relation.node].rows;
        relation.name.as_ref().map_or_else(|| rows.clone(), |name| rows.named(name))
    }

    /// Gives the place of `site` to whatever the builder has found wrong since the last check.
    fn check(&self, site: &Site) -> Checked<()> {
        self.pipeline.check().map_err(|error| site.fault(error.into_cause()))
    }

    fn errors(&self, node: &Node, main: &Stream<Row>) -> Stream<Row> {
        let schema = node.schema;
        let as_row =
            move |bad: BadRow| Row::of_values(schema, [bad.position, bad.error, bad.raw].map(Into::into));
        let own =
            self.plan.nodes.iter().zip(&self.done).filter(|(other, _)| other.site.step == node.site.step);
        let places = own.flat_map(|(_, lowered)| &lowered.errors);
        places
            .map(|place| place.map(as_row))
            .reduce(|all, one| all.union(&one))
            .unwrap_or_else(|| main.filter(|_| false))
    }

    fn sink(&mut self, node: &Node, endpoint: Option<&Endpoint>, rows: &Stream<Row>) -> Fallible {
        let (name, connectors) = (&node.site.step, &self.registry.connectors);
        match (&mut self.stand_ins, endpoint) {
            (Some(stand_ins), _) => stand_ins.sink(
                name,
                rows,
                node.schema,
                endpoint.map(|endpoint| connectors.connection(endpoint)).as_ref(),
            )?,
            (None, Some(endpoint)) => {
                let unknown = || Fault::unknown("connector", &endpoint.kind, connectors.sinks().keys());
                let factory = connectors.sinks().get(&endpoint.kind).ok_or_else(unknown)?;
                rows.sink(name, factory.create(&connectors.connection(endpoint))?);
            }
            (None, None) => {}
        }
        Ok(())
    }
}

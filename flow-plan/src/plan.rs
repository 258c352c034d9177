//! The graph of operators.

use std::collections::BTreeSet;

use flow_core::Schema;
use flow_expr::engine::{Formula, Projection};
use flow_options::PlacedError;
use flow_options::engine::Place;
use flow_runtime::engine::Description;

use crate::Outline;
use crate::operator::{Calc, Operator};
use crate::time::RowTime;

pub struct Plan {
    /// The job's name.
    pub name: String,
    /// Each after those that it reads. Unions are known to checkpoints by this order.
    pub(crate) nodes: Vec<Node>,
    /// What the next version of the job is compared with, beside the settings of its operators.
    pub descriptions: Vec<Description>,
    pub outline: Outline,
    /// Whether a busy key's changes may share one update of its result.
    pub has_mini_batches: bool,
    /// By node, for people.
    pub(crate) notes: std::collections::BTreeMap<usize, Note>,
}

pub struct Node {
    pub site: Site,
    pub inputs: Vec<Relation>,
    pub operator: Operator,
    pub schema: Schema,
}

/// What a node belongs to. Several may share a step, whose name is that of their state and their metrics.
#[derive(Clone)]
pub struct Site {
    /// For messages: a word such as `source`.
    pub kind: &'static str,
    pub step: String,
    pub place: Place,
}

impl Site {
    #[must_use]
    pub fn at(&self, place: Place) -> Self {
        Self { place, ..self.clone() }
    }

    pub(crate) fn fault(&self, fault: impl Into<flow_core::BoxError>) -> PlacedError {
        self.place.fault(fault).within(self.kind, &self.step)
    }
}

/// The rows that a node gives.
#[derive(Clone)]
pub struct Relation {
    /// Its place among the plan's nodes.
    pub node: usize,
    pub schema: Schema,
    /// By which its reader knows it.
    pub(crate) name: Option<String>,
    /// Where a row has its event time, if that is finer than a millisecond.
    pub(crate) fine_time: Option<RowTime>,
}

impl Relation {
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }
}

impl Plan {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            nodes: Vec::new(),
            descriptions: Vec::new(),
            outline: Outline::default(),
            has_mini_batches: true,
            notes: Default::default(),
        }
    }

    pub fn add(&mut self, node: Node) -> Relation {
        let relation =
            Relation { node: self.nodes.len(), schema: node.schema, name: None, fine_time: node.fine_time() };
        self.nodes.push(node);
        relation
    }

    /// Calls `build`, and then takes out all that it has added.
    pub fn try_out<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let (nodes, descriptions) = (self.nodes.len(), self.descriptions.len());
        let outcome = build(self);
        self.nodes.truncate(nodes);
        self.descriptions.truncate(descriptions);
        self.notes.split_off(&nodes);
        outcome
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Makes tables of the sources that lead to `rows`, and names their connectors.
    pub fn load_first(&mut self, rows: &Relation) -> Vec<String> {
        let mut connectors = Vec::new();
        let mut leads_there = vec![false; rows.node + 1];
        leads_there[rows.node] = true;
        for (index, node) in self.nodes[..=rows.node].iter_mut().enumerate().rev() {
            if leads_there[index] {
                node.inputs.iter().for_each(|input| leads_there[input.node] = true);
                if let Operator::Source(source) = &mut node.operator {
                    source.is_table = true;
                    connectors.push(source.endpoint.kind.clone());
                }
            }
        }
        connectors
    }

    /// Keeps the source at `index` from being read, unless another node reads it.
    pub fn silence_if_unread(&mut self, index: usize) {
        if !self.nodes.iter().flat_map(|node| &node.inputs).any(|input| input.node == index) {
            self.nodes[index].operator = Operator::Values(Vec::new());
        }
    }

    /// The rows of `input` for which all `conditions` hold.
    pub fn filter(&mut self, site: &Site, input: Relation, conditions: Vec<Formula>) -> Relation {
        if conditions.is_empty() {
            input
        } else {
            self.calc(site, input, Calc { conditions, projection: None })
        }
    }

    /// The same, and then `projection` of them.
    pub fn project(
        &mut self,
        site: &Site,
        input: Relation,
        conditions: Vec<Formula>,
        projection: Projection,
    ) -> Relation {
        match projection.keeps(input.schema) {
            true => self.filter(site, input, conditions),
            false => self.calc(site, input, Calc { conditions, projection: Some(projection) }),
        }
    }

    pub fn calc(&mut self, site: &Site, input: Relation, calc: Calc) -> Relation {
        let schema = calc.projection.as_ref().map_or(input.schema, |projection| projection.schema);
        self.add(Node { site: site.clone(), inputs: vec![input], operator: Operator::Calc(calc), schema })
    }

    /// Gives one schema to inputs whose columns differ at most in being required.
    pub fn alike(&mut self, site: &Site, inputs: Vec<Relation>) -> Vec<Relation> {
        if inputs.iter().all(|input| input.schema == inputs[0].schema) {
            return inputs;
        }
        let schema = inputs[0].schema.all_nullable();
        let relabel = |input| {
            self.add(Node { site: site.clone(), inputs: vec![input], operator: Operator::Relabel, schema })
        };
        inputs.into_iter().map(relabel).collect()
    }

    /// The rows of one or more such inputs.
    pub fn union(&mut self, site: &Site, inputs: Vec<Relation>) -> Relation {
        let mut inputs = self.alike(site, inputs);
        if inputs.len() == 1 {
            return inputs.remove(0);
        }
        self.add(Node { site: site.clone(), schema: inputs[0].schema, inputs, operator: Operator::Union })
    }

    /// The calculations that the rows of the node at `index` go through, as long as they have one reader.
    pub(crate) fn calcs_after(&self, mut index: usize) -> Vec<Calc> {
        let mut calcs = Vec::new();
        loop {
            let reads = |(_, node): &(usize, &Node)| node.inputs.iter().any(|input| input.node == index);
            match self.nodes.iter().enumerate().filter(reads).collect::<Vec<_>>()[..] {
                [(next, Node { operator: Operator::Calc(calc), .. })] => {
                    (index, _) = (next, calcs.push(calc.clone()))
                }
                _ => return calcs,
            }
        }
    }

    /// Whether the node at `index` may let a key's changes share one update. That is so if its rows end in sinks, and
    /// nothing on the way goes by each version, as a temporal join does, or by the order of arrival.
    pub(crate) fn allows_mini_batches(&self, index: usize) -> bool {
        let (mut reached, mut unread) = (BTreeSet::from([index]), BTreeSet::from([index]));
        for (place, node) in self.nodes.iter().enumerate().skip(index + 1) {
            if !node.inputs.iter().any(|input| reached.contains(&input.node)) {
                continue;
            }
            node.inputs.iter().for_each(|input| _ = unread.remove(&input.node));
            match &node.operator {
                Operator::Sink(_) | Operator::Errors => continue,
                Operator::Calc(_) | Operator::Unnest(..) | Operator::Relabel | Operator::Union => {}
                Operator::Relational(relational) if relational.kind.goes_by_the_table_alone() => {}
                _ => return false,
            }
            reached.insert(place);
            unread.insert(place);
        }
        // Rows that no node reads go to a Rust job, which may do anything with them.
        self.has_mini_batches && unread.is_empty()
    }

    /// Whether anything reads the side output `output` of the node at `index`.
    pub(crate) fn is_read(&self, index: usize, output: &str) -> bool {
        let reads = |node: &Node| {
            matches!(&node.operator, Operator::Side(name) if name == output) && node.inputs[0].node == index
        };
        self.nodes[index..].iter().any(reads)
    }
}

impl Node {
    /// The one that all its inputs have.
    pub(crate) fn fine_time_of_inputs(&self) -> Option<RowTime> {
        let inputs =
            &self.inputs[..self.inputs.len() - usize::from(matches!(self.operator, Operator::Rules(_)))];
        let first = inputs.first()?.fine_time.clone();
        first.filter(|first| inputs.iter().all(|input| input.fine_time.as_ref() == Some(first)))
    }

    fn fine_time(&self) -> Option<RowTime> {
        let through = |time: RowTime, calc: &Calc| {
            calc.projection.as_ref().map_or(Some(time.clone()), |projection| time.after(projection))
        };
        match &self.operator {
            Operator::Source(source) => {
                source.time.as_ref().map(|time| time.of_row.clone()).filter(RowTime::is_fine)
            }
            Operator::Calc(calc) => through(self.fine_time_of_inputs()?, calc),
            Operator::Unnest(unnest, calc) => {
                through(self.fine_time_of_inputs().filter(|time| !time.reads(unnest.slot))?, calc)
            }
            Operator::Relabel | Operator::Union | Operator::Dedupe { .. } => self.fine_time_of_inputs(),
            _ => None,
        }
    }
}

/// What a front end has to say of a node.
pub struct Note {
    pub text: String,
    /// What its state has more and more of, if nothing bounds that.
    pub grows_with: Option<&'static str>,
}

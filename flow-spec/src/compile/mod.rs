//! Turns a document into a plan.

mod computation;
mod function;
mod join;
mod lineage;
mod lookup;
mod pattern;
mod pattern_scope;
mod query;
mod rules;
mod schema;
mod shapes;
mod source;
mod sql;
mod stack;
mod streams;
mod window;
mod written;

use std::collections::BTreeMap;

use flow_connector::engine::Endpoint;
use flow_core::Schema;
use flow_expr::engine::{Binder, Dialect, Settings};
use flow_format::SourceSchema;
use flow_plan::engine::{Node, Operator, Plan, Relation, Site};

use crate::Registry;
use crate::error::{Checked, Fault};
use crate::limits::Limits;
use crate::tree::Cursor;
use streams::Streams;

pub(crate) use stack::on_deep_stack;

/// Each step of a chain calls the next, so a worker's stack bounds their number.
const LONGEST_CHAIN: usize = 1000;

struct Compiler<'a> {
    /// Where relative paths start.
    base: &'a std::path::Path,
    limits: Limits,
    registry: &'a Registry,
    binder: &'a Binder,
    /// If so, a source or a sink may name any connector.
    has_stand_ins: bool,
    plan: Plan,
    streams: Streams,
    /// Computations are compiled when they are first read, so the order in the document does not matter.
    uncompiled: Vec<(&'a str, Cursor<'a>)>,
    under_way: Vec<&'a str>,
    /// How many computations lead up to each one, itself included.
    depths: BTreeMap<&'a str, usize>,
    /// Those of each step's main stream.
    meanings: BTreeMap<String, lineage::Meanings>,
    /// The nodes of the sources that lookup joins ask.
    looked_up: Vec<usize>,
}

/// `watched` is for a plan that gets stand-ins: the streams that they want beside those of the sinks.
pub(crate) fn compile(
    root: Cursor<'_>,
    base: &std::path::Path,
    name: &str,
    limits: Limits,
    registry: &Registry,
    watched: Option<Vec<String>>,
) -> Checked<Plan> {
    root.forbid(
        &["spec"],
        "marks a YTsaurus Flow spec, which can be checked and given to a harness, but not run",
    )?;
    root.allow(&["name", "sources", "computations", "sinks", "limits"])?;
    let (sources, computations) = (root.members("sources")?, root.members("computations")?);
    if sources.is_empty() {
        return Err(root.require("sources")?.expected("at least one source"));
    }
    for (index, (name, step)) in sources.iter().chain(&computations).enumerate() {
        if name.is_empty() || name.contains('.') {
            return Err(step.fault(Fault::expected("a name without a dot", format_args!("`{name}`"))));
        }
        if index >= sources.len() && sources.iter().any(|(source, _)| source == name) {
            return Err(step.fault(Fault::Misplaced {
                key: (*name).to_owned(),
                rule: "names both a source and a computation; rename one",
            }));
        }
    }
    let settings = Settings {
        row_size: limits.row_size.bytes(),
        nesting: limits.nesting,
        ..Settings::new(Dialect::Document)
    };
    let mut compiler = Compiler {
        base,
        limits,
        registry,
        binder: &Binder::new(settings, registry.sql_functions().clone()),
        has_stand_ins: watched.is_some(),
        plan: Plan::new(name),
        streams: Streams::default(),
        uncompiled: computations,
        under_way: Vec::new(),
        meanings: BTreeMap::new(),
        depths: BTreeMap::new(),
        looked_up: Vec::new(),
    };
    for (name, source) in sources {
        compiler.source(name, source).map_err(|error| error.within("source", name))?;
    }
    while !compiler.uncompiled.is_empty() {
        compiler.compile_computation(0)?;
    }
    for (name, sink) in root.members("sinks")? {
        compiler.sink(name, sink).map_err(|error| error.within("sink", name))?;
    }
    for name in watched.unwrap_or_default() {
        let rows = compiler.stream(&name, root)?;
        let site = Site { kind: "stream", step: name, place: root.node.place };
        compiler.plan.add(Node {
            site,
            schema: rows.schema,
            inputs: vec![rows],
            operator: Operator::Sink(None),
        });
    }
    compiler.looked_up.iter().for_each(|&source| compiler.plan.silence_if_unread(source));
    compiler.plan.outline.streams = compiler.streams.in_use();
    Ok(compiler.plan)
}

impl<'a> Compiler<'a> {
    fn compile_computation(&mut self, index: usize) -> Checked<()> {
        let (name, computation) = self.uncompiled.remove(index);
        self.under_way.push(name);
        self.computation(name, computation).map_err(|error| error.within("computation", name))?;
        self.under_way.pop();
        Ok(())
    }

    /// The stream `name`, which `reader` reads.
    fn stream(&mut self, name: &str, reader: Cursor<'_>) -> Checked<Relation> {
        let producer = name.split('.').next().unwrap_or(name);
        if let Some(start) = self.under_way.iter().position(|step| *step == producer) {
            let names =
                self.under_way[start..].iter().chain([&producer]).map(|name| format!("`{name}`")).collect();
            return Err(reader.fault(crate::error::DocumentFault::Circle { names }));
        }
        if self.under_way.len() <= LONGEST_CHAIN
            && let Some(index) = self.uncompiled.iter().position(|(step, _)| *step == producer)
        {
            self.compile_computation(index)?;
        }
        let depth = self.depths.get(producer).map_or(1, |depth| depth + 1);
        if let Some(step) = self.under_way.last() {
            if depth.max(self.under_way.len()) > LONGEST_CHAIN {
                return Err(reader.fault(crate::error::DocumentFault::TooLong { limit: LONGEST_CHAIN }));
            }
            self.depths.entry(step).and_modify(|known| *known = depth.max(*known)).or_insert(depth);
        }
        if let Some(rows) = self.streams.get(name, &mut self.plan) {
            return Ok(rows);
        }
        let known = self
            .streams
            .names_near(producer)
            .into_iter()
            .chain(self.uncompiled.iter().map(|(name, _)| (*name).to_owned()));
        Err(reader.fault(Fault::unknown("stream", name, known)))
    }

    /// The streams that `from` names, which must have one schema.
    fn streams_of_one_schema(&mut self, from: Cursor<'_>) -> Checked<Vec<(String, Relation)>> {
        let mut tables: Vec<(String, Relation)> = Vec::new();
        for item in from.items() {
            let name = item.text().map_err(|error| {
                if item.is_map() {
                    item.expected("a stream or a list of streams; aliases are for joins and functions")
                } else {
                    error
                }
            })?;
            let table = self.stream(&name, item)?;
            let shape = |schema: Schema| {
                schema.columns().iter().map(|column| (column.name(), column.kind())).collect::<Vec<_>>()
            };
            if let Some((first, other)) =
                tables.first().filter(|(_, first)| shape(first.schema) != shape(table.schema))
            {
                return Err(item.fault(Fault::expected(
                    format_args!("the schema of `{first}`, {}", other.schema),
                    table.schema,
                )));
            }
            tables.push((name.into_owned(), table));
        }
        if tables.is_empty() { Err(from.expected("at least one stream")) } else { Ok(tables) }
    }

    fn sink(&mut self, name: &'a str, sink: Cursor<'a>) -> Checked<()> {
        let (kind, options) =
            self.connector(sink, &["from"], self.registry.known_connectors().sinks().keys())?;
        let site = Site { kind: "sink", step: name.to_owned(), place: options.node.place };
        let inputs =
            self.streams_of_one_schema(sink.require("from")?)?.into_iter().map(|(_, rows)| rows).collect();
        let rows = self.plan.union(&site, inputs);
        let operator = Operator::Sink(Some(Box::new(self.endpoint(name, kind, options, rows.schema.into()))));
        self.plan.add(Node { site, schema: rows.schema, inputs: vec![rows], operator });
        Ok(())
    }

    /// The one key of a source or a sink that names its connector. With stand-ins, that may be any.
    fn connector<'k>(
        &self,
        step: Cursor<'a>,
        common: &[&'k str],
        kinds: impl Iterator<Item = &'k String>,
    ) -> Checked<(&'a str, Cursor<'a>)>
    where
        'a: 'k,
    {
        let mut kinds: Vec<&str> = kinds.map(String::as_str).collect();
        let keys = || step.entries().into_iter().flatten().map(|entry| entry.key.as_str());
        if self.has_stand_ins && !keys().any(|key| kinds.contains(&key)) {
            kinds.extend(keys().find(|key| !common.contains(key)));
        }
        step.allow(&[common, &kinds].concat())?;
        let wanted = || {
            format!(
                "a connector ({})",
                kinds.iter().map(|kind| format!("`{kind}`")).collect::<Vec<_>>().join(" or ")
            )
        };
        step.one_of(&kinds)?.ok_or_else(|| step.fault(Fault::expected(wanted(), "none")))
    }

    fn endpoint(&self, name: &str, kind: &str, options: Cursor<'_>, columns: SourceSchema) -> Endpoint {
        Endpoint {
            name: name.to_owned(),
            kind: kind.to_owned(),
            options: options.node.clone(),
            variables: options.variables.cloned().unwrap_or_default().into(),
            columns,
            limits: flow_format::Limits::default()
                .row_size(self.limits.row_size.bytes())
                .nesting(self.limits.nesting),
            base: self.base.to_owned(),
        }
    }
}

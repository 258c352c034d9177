//! Turns a document into a pipeline, through the same builder and operators that Rust code uses.

mod accumulators;
mod computation;
mod function;
mod join;
mod lineage;
mod overflow;
mod pattern;
mod pattern_scope;
mod schema;
mod source;
mod stand_ins;
mod streams;
mod window;

use std::collections::BTreeMap;

use flow_connector::engine::Endpoint;
use flow_core::{Row, Schema};
use flow_format::SourceSchema;
use flow_runtime::{Pipeline, Stream};

use crate::error::{Checked, Fault};
use crate::limits::Limits;
use crate::tree::Cursor;
use crate::{ComputationOutline, Outline, Registry};
use streams::Streams;

pub(crate) use stand_ins::EmptyStandIns;
pub use stand_ins::StandIns;

/// Each step of a chain calls the next, so a worker's stack bounds their number.
const LONGEST_CHAIN: usize = 1000;

/// A stream of rows, and their schema.
#[derive(Clone)]
struct Table {
    rows: Stream<Row>,
    schema: Schema,
}

struct Compiler<'a, 's> {
    root: Cursor<'a>,
    /// Where relative paths start.
    base: &'a std::path::Path,
    limits: Limits,
    registry: &'a Registry,
    stand_ins: Option<&'s mut dyn StandIns>,
    pipeline: Pipeline,
    streams: Streams,
    /// Computations are compiled when they are first read, so the order in the document does not matter.
    uncompiled: Vec<(&'a str, Cursor<'a>)>,
    under_way: Vec<&'a str>,
    /// How many computations lead up to each one, itself included.
    depths: BTreeMap<&'a str, usize>,
    outlines: Vec<ComputationOutline>,
    /// Those of each step's main stream.
    meanings: BTreeMap<String, lineage::Meanings>,
}

pub(crate) fn compile(
    root: Cursor<'_>,
    base: &std::path::Path,
    name: &str,
    limits: Limits,
    registry: &Registry,
    stand_ins: Option<&mut dyn StandIns>,
) -> Checked<(Pipeline, Outline)> {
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
    let (streams, under_way, outlines) = Default::default();
    let mut compiler = Compiler {
        root,
        base,
        limits,
        registry,
        stand_ins,
        pipeline: Pipeline::new(name),
        streams,
        uncompiled: computations,
        under_way,
        outlines,
        meanings: BTreeMap::new(),
        depths: BTreeMap::new(),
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
    for name in compiler.watched_streams() {
        let table = compiler.table(&name, root)?;
        compiler.stand_ins.iter_mut().for_each(|stand_ins| stand_ins.sink(&name, &table.rows, table.schema));
    }
    compiler.check(root)?;
    Ok((compiler.pipeline, Outline { streams: compiler.streams.in_use(), computations: compiler.outlines }))
}

impl<'a> Compiler<'a, '_> {
    fn compile_computation(&mut self, index: usize) -> Checked<()> {
        let (name, computation) = self.uncompiled.remove(index);
        self.under_way.push(name);
        self.computation(name, computation)
            .and_then(|()| self.check(computation))
            .map_err(|error| error.within("computation", name))?;
        self.under_way.pop();
        Ok(())
    }

    /// Gives the place of `step` to whatever the builder has found wrong since the last step.
    fn check(&self, step: Cursor<'_>) -> Checked<()> {
        self.pipeline.check().map_err(|error| step.fault(error.into_cause()))
    }

    /// Whether anything reads `stream`, before or after the step that is being compiled.
    fn is_read(&self, stream: &str) -> bool {
        let steps = ["computations", "sinks"].into_iter().flat_map(|kind| self.root.members(kind)).flatten();
        let mut inputs = steps.flat_map(|(_, step)| {
            step.members("from")
                .into_iter()
                .flatten()
                .map(|(_, input)| input)
                .chain(step.get("from").into_iter().flat_map(Cursor::items))
        });
        inputs.any(|input| input.text().is_ok_and(|name| name == stream))
            || self.watched_streams().iter().any(|name| name == stream)
    }

    fn watched_streams(&self) -> Vec<String> {
        self.stand_ins.as_ref().map(|stand_ins| stand_ins.watched_streams()).unwrap_or_default()
    }

    /// The stream `name`, which `reader` reads.
    fn table(&mut self, name: &str, reader: Cursor<'_>) -> Checked<Table> {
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
        if let Some(table) = self.streams.get(name) {
            return Ok(table);
        }
        let known = self
            .streams
            .names_near(producer)
            .into_iter()
            .chain(self.uncompiled.iter().map(|(name, _)| (*name).to_owned()));
        Err(reader.fault(Fault::unknown("stream", name, known)))
    }

    /// The streams that `from` names, which must have one schema.
    fn tables_of_one_schema(&mut self, from: Cursor<'_>) -> Checked<Vec<(String, Table)>> {
        let mut tables: Vec<(String, Table)> = Vec::new();
        for item in from.items() {
            let name = item.text().map_err(|error| {
                if item.is_map() {
                    item.expected("a stream or a list of streams; aliases are for joins and functions")
                } else {
                    error
                }
            })?;
            let table = self.table(&name, item)?;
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
        let (kind, options) = self.connector(sink, &["from"], self.registry.connectors.sinks().keys())?;
        let table = streams::union(
            self.tables_of_one_schema(sink.require("from")?)?.into_iter().map(|(_, table)| table).collect(),
        );
        let endpoint = self.endpoint(name, kind, options, table.schema.into());
        match (&mut self.stand_ins, self.registry.connectors.sinks().get(kind)) {
            (Some(stand_ins), _) => stand_ins.sink(name, &table.rows, table.schema),
            (None, Some(make)) => make
                .create(&self.registry.connectors.connection(&endpoint))
                .map(|sink| table.rows.sink(name, sink))
                .map_err(|error| options.fault(error))?,
            (None, None) => unreachable!("`connector` has checked the kind"),
        }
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
        if self.stand_ins.is_some() && !keys().any(|key| kinds.contains(&key)) {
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

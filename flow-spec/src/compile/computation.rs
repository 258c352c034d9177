//! What all computations share, and the two simplest: filtering and projecting, and `dedupe`.

use std::collections::BTreeMap;

use flow_core::{BadRow, Column, Key, Row, Schema, Span, StepConfig};
use flow_operators::Dedupe;
use flow_runtime::{KeyedStream, StepStream, Stream};

use super::lineage::Stores;
use super::{Compiler, Table, streams};
use crate::ComputationOutline;
use crate::error::Checked;
use crate::sql::{Expr, Formula, Sql, Tables, Written};
use crate::tree::Cursor;

const OPERATORS: [&str; 5] = ["window", "join", "pattern", "dedupe", "function"];
const COMMON: [&str; 4] = ["from", "where", "key", "select"];
const OF_WINDOWS: [&str; 2] = ["having", "allowed_lateness"];
const OF_FUNCTIONS: [&str; 4] = ["parameters", "outputs", "external", "max_iterations"];

/// A computation while it is being compiled.
pub(super) struct Step<'a> {
    pub(super) name: &'a str,
    pub(super) node: Cursor<'a>,
    pub(super) sql: Sql<'a>,
    /// Each place in it where a row can fail.
    pub(super) errors: Vec<Stream<BadRow>>,
    pub(super) outline: ComputationOutline,
    pub(super) stores: Stores,
}

/// The input of a stateful computation.
pub(super) struct Keyed {
    pub(super) rows: KeyedStream<Key, Row>,
    pub(super) schema: Schema,
    /// The name by which expressions may qualify its columns.
    pub(super) name: String,
}

impl<'a> Compiler<'a, '_> {
    pub(super) fn computation(&mut self, name: &'a str, node: Cursor<'a>) -> Checked<()> {
        let operator = node
            .allow(&[&COMMON[..], &OPERATORS, &OF_WINDOWS, &OF_FUNCTIONS].concat())?
            .one_of(&OPERATORS)?;
        for (owner, keys, rule) in [
            ("window", &OF_WINDOWS[..], "needs a `window`"),
            ("function", &OF_FUNCTIONS, "needs a `function`"),
        ] {
            if operator.is_none_or(|(key, _)| key != owner) {
                node.forbid(keys, rule)?;
            }
        }
        let outline = ComputationOutline {
            name: name.to_owned(),
            inputs: Vec::new(),
            outputs: vec![name.to_owned()],
            group_by: Schema::new([]).map_err(|error| node.fault(error))?,
            routing_only: Vec::new(),
            function: None,
            config: StepConfig::new(),
            schemas: BTreeMap::new(),
        };
        let written = Written::of(node);
        let mut step = Step {
            name,
            node,
            sql: Sql {
                computation: name,
                nesting: self.limits.nesting,
                row_size: self.limits.row_size.bytes(),
                written: &written,
            },
            stores: operator.map_or(Stores::Nothing, |_| Stores::Columns(Vec::new())),
            errors: Vec::new(),
            outline,
        };
        let main = match operator {
            Some(("window", window)) => self.window(&mut step, window)?,
            Some(("join", join)) => self.join(&mut step, join)?,
            Some(("pattern", pattern)) => self.pattern(&mut step, pattern)?,
            Some(("dedupe", dedupe)) => self.dedupe(&mut step, dedupe)?,
            Some((_, function)) => self.function(&mut step, function)?,
            None => self.plain(&mut step)?,
        };
        self.describe_rules(name, node);
        self.describe_columns(&step, main.schema.columns().iter().map(Column::name).collect());
        self.streams.add_errors(name, step.errors, &main.rows);
        self.streams.add(name, main.schema, move || main.rows);
        self.outlines.push(step.outline);
        Ok(())
    }

    fn plain(&mut self, step: &mut Step<'_>) -> Checked<Table> {
        let inputs = self.inputs(step)?;
        let input = streams::union(inputs);
        step.key_columns(input.schema)?;
        let name = step.outline.inputs[0].clone();
        let condition = step.condition(&name, input.schema)?;
        if condition.is_none() && step.node.get("select").is_none() {
            // It changes nothing, but should have its place in the graph and the metrics.
            let rows = (*input.rows.try_filter_map(step.name, |row, _| Ok(Some(row)))).clone();
            return Ok(Table { rows, ..input });
        }
        step.project(&name, input, condition)
    }

    fn dedupe(&mut self, step: &mut Step<'_>, dedupe: Cursor<'_>) -> Checked<Table> {
        let within: Span = dedupe.allow(&["within"])?.require("within")?.read()?;
        let input = self.keyed(step)?;
        let (key, schema) = (step.outline.group_by, input.schema);
        let passed = input.rows.process(step.name, move |setup| {
            setup.setting("key", key);
            setup.setting("input", schema);
            Dedupe::new(setup, within)
        });
        step.stores = Stores::Rows;
        self.check(dedupe)?;
        let rows = (*passed).clone();
        self.add_late(step, "late", schema, &passed.into());
        step.project(&input.name, Table { rows, schema }, None)
    }

    fn inputs(&mut self, step: &mut Step<'_>) -> Checked<Vec<Table>> {
        let (names, tables) = self.tables_of_one_schema(step.node.require("from")?)?.into_iter().unzip();
        step.outline.inputs = names;
        Ok(streams::of_one_schema(tables))
    }

    /// The input, filtered by `where` and keyed by `key`.
    pub(super) fn keyed(&mut self, step: &mut Step<'_>) -> Checked<Keyed> {
        let inputs = self.inputs(step)?;
        let (name, schema) = (step.outline.inputs[0].clone(), inputs[0].schema);
        let (condition, columns) = (step.condition(&name, schema)?, step.key_columns(schema)?);
        let mut by_key = |input: &Table| {
            let (rows, columns) =
                (step.filter(&input.rows, condition.clone().into_iter().collect()), columns.clone());
            KeyedStream::from_pairs(&rows, schema.to_string(), move |row: Row| {
                Ok((Key::of_values(columns.iter().map(|&column| &row.values()[column])), row))
            })
        };
        let first = by_key(&inputs[0]);
        Ok(Keyed {
            rows: inputs[1..].iter().fold(first, |all, input| all.union(&by_key(input))),
            schema,
            name,
        })
    }

    pub(super) fn add_late<T: flow_core::Record>(
        &mut self,
        step: &Step<'_>,
        output: &str,
        schema: Schema,
        of: &std::rc::Rc<StepStream<T>>,
    ) {
        let (of, output) = (of.clone(), output.to_owned());
        self.streams.add(format!("{}.{output}", step.name), schema, move || of.side_output(&output));
    }
}

impl Step<'_> {
    /// Where the columns of `key` are in `schema`. It also notes them in the outline.
    pub(super) fn key_columns(&mut self, schema: Schema) -> Checked<Vec<usize>> {
        let Some(key) = self.node.get("key") else { return Ok(Vec::new()) };
        let place = |item: Cursor<'_>| schema.require(&item.text()?).map_err(|error| item.fault(error));
        let places: Vec<usize> = key.items().into_iter().map(place).collect::<Checked<_>>()?;
        let columns = places.iter().map(|&place| schema.columns()[place].clone().required(false));
        self.outline.group_by = Schema::new(columns).map_err(|error| key.fault(error))?;
        Ok(places)
    }

    pub(super) fn condition(&self, table: &str, schema: Schema) -> Checked<Option<Formula>> {
        self.node
            .optional("where")?
            .map(|sql| self.sql.condition(&sql, &mut Tables::new([(table, schema)])))
            .transpose()
    }

    /// The conditions may read the row in either place, as those of a join's inputs do.
    pub(super) fn filter(&mut self, rows: &Stream<Row>, conditions: Vec<Formula>) -> Stream<Row> {
        if conditions.is_empty() {
            return rows.clone();
        }
        let kept = rows.try_filter_map(self.name, move |row, _| {
            for condition in &conditions {
                if !condition.holds(&[row.values(); 2], || row.to_string())? {
                    return Ok(None);
                }
            }
            Ok(Some(row))
        });
        self.errors.push(kept.errors());
        (*kept).clone()
    }

    fn project(&mut self, table: &str, input: Table, condition: Option<Formula>) -> Checked<Table> {
        let projection = self.sql.projection(self.node, &mut Tables::new([(table, input.schema)]))?;
        let is_in_place = |(place, formula): (usize, &Formula)| matches!(formula.expr, Expr::Slot { index, .. } if index == place);
        if projection.schema == input.schema && projection.formulas.iter().enumerate().all(is_in_place) {
            return Ok(Table { rows: self.filter(&input.rows, condition.into_iter().collect()), ..input });
        }
        let schema = projection.schema;
        let weigh = if projection.may_grow() {
            |row: &Row| row.values().iter().map(flow_core::Value::heap_size).sum()
        } else {
            |_: &Row| 0
        };
        let projected = input.rows.try_filter_map_weighing(self.name, weigh, move |row, _| {
            let (rows, raw) = ([row.values(), &[]], || row.to_string());
            condition
                .as_ref()
                .map_or(Ok(true), |condition| condition.holds(&rows, raw))?
                .then(|| projection.row(&rows, raw))
                .transpose()
        });
        self.errors.push(projected.errors());
        Ok(Table { rows: (*projected).clone(), schema })
    }
}

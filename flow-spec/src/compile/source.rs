//! A source, with its computed columns and its event time.

use flow_core::engine::stable_hash;
use flow_core::{Column, Schema, Type};
use flow_expr::engine::{Expr, Formula, Tables, words};
use flow_format::TimeUnit;
use flow_plan::engine::{EventTime, Node, Operator, RowTime, Site, Source};
use flow_runtime::engine::{Aspect, Description};

use super::sql::{Sql, SqlFault};
use super::written::Written;
use super::{Compiler, schema};
use crate::error::{Checked, Fault};
use crate::tree::{Cursor, Located};

const KEYS: [&str; 5] = ["schema", "unnest", "computed", "time", "max_rate"];

impl<'a> Compiler<'a> {
    pub(super) fn source(&mut self, name: &'a str, node: Cursor<'a>) -> Checked<()> {
        let (kind, options) =
            self.connector(node, &KEYS, self.registry.known_connectors().sources().keys())?;
        let written = Written::of(node);
        let sql = Sql { step: name, binder: self.binder, written: &written };
        let columns = schema::of_source(node.require("schema")?, node.get("time"))?;
        let read = columns.schema();
        let unnest = node.optional("unnest")?.map(|list| sql.unnest(&list, name, read)).transpose()?;
        let (schema, computed) = computed(sql, node, unnest.as_ref().map_or(read, |unnest| unnest.schema))?;
        let time = node.get("time").map(|time| event_time(sql, time, schema, &columns)).transpose()?;
        let max_rate =
            node.get("max_rate").map(|rate| Checked::Ok((rate.read()?, rate.node.place))).transpose()?;

        self.describe_source(sql, node, read, schema);
        time.iter().try_for_each(|time| self.describe_time(name, node, time, schema, computed.len()))?;
        self.describe_rules(name, node);

        let endpoint = self.endpoint(name, kind, options, columns);
        let source = Source {
            endpoint,
            unnest,
            computed,
            time,
            max_rate,
            row_size: self.limits.row_size.bytes(),
            passes_over: false,
            is_table: false,
        };
        let site = Site { kind: "source", step: name.to_owned(), place: options.node.place };
        let rows = self.plan.add(Node {
            site: site.clone(),
            inputs: Vec::new(),
            operator: Operator::Source(Box::new(source)),
            schema,
        });
        self.streams.add_step(&site, rows);
        Ok(())
    }

    fn describe_time(
        &mut self,
        name: &str,
        source: Cursor<'_>,
        time: &EventTime,
        schema: Schema,
        computed: usize,
    ) -> Checked<()> {
        let unit = match source.require("time")?.optional("unit")? {
            Some(TimeUnit::Seconds) => " in seconds",
            Some(TimeUnit::Microseconds) => " in microseconds",
            Some(TimeUnit::Nanoseconds) => " in nanoseconds",
            _ => "",
        };
        let mut text = format!("`{}`{unit}", time.shown);
        let mut meaning = format!("`{}`{unit}", source.require("time")?.require("column")?.text()?);
        let mut columns = Vec::new();
        time.of_row.expr.for_each_slot(&mut |_, index| {
            columns.extend((index >= schema.len() - computed).then_some(index))
        });
        for column in columns {
            let (shown, hash) = self.meaning_of(name, schema.columns()[column].name());
            text += &format!(", from {shown}");
            meaning += &format!(" {hash}");
        }
        self.plan.descriptions.push(Description::new(
            name,
            Aspect::EventTime,
            "time",
            text,
            stable_hash(&meaning),
        ));
        Ok(())
    }
}

/// `schema` with the computed columns after it, and their formulas. Each comes after those that it reads, since programs that
/// write documents often sort their keys.
fn computed(sql: Sql<'_>, source: Cursor<'_>, mut schema: Schema) -> Checked<(Schema, Vec<Formula>)> {
    let (mut formulas, mut waiting) = (Vec::new(), source.members("computed")?);
    while !waiting.is_empty() {
        let is_ready = |(own, node): &(&str, Cursor<'_>)| {
            let text = node.text().unwrap_or_default();
            !words(&text).any(|word| word != *own && waiting.iter().any(|(name, _)| *name == word))
        };
        let (name, node) = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
        let text: Located = node.read()?;
        let typed = sql
            .binder
            .bind(&sql.parse(&text)?, &mut Tables::new([(sql.step, schema)]))
            .map_err(|fault| text.fault(fault))?;
        let columns = schema.columns().iter().cloned().chain([Column::new(name, typed.column_type())]);
        schema = Schema::new(columns).map_err(|twice| node.fault(twice))?;
        formulas.push(sql.formula(typed.expr, &text.text));
    }
    Ok((schema, formulas))
}

fn event_time(
    sql: Sql<'_>,
    time: Cursor<'_>,
    schema: Schema,
    read: &flow_format::SourceSchema,
) -> Checked<EventTime> {
    let named = time
        .allow(&["column", "unit", "out_of_order", "idle_after", "advance_when_idle", "max_ahead"])?
        .require("column")?;
    let text: Located = named.read()?;
    let typed = sql.named(&text, sql.step, schema)?.typed;
    let kind = typed.column_type();
    let mut unit = time.optional("unit")?;
    match kind {
        Type::Timestamp | Type::NanoTimestamp(_) => {
            // Where it is read and not computed, its reader has taken the unit.
            if !is_path(&typed.expr, read.schema(), schema) {
                time.forbid(&["unit"], "is for a number, and this is a timestamp already; remove it")?;
            }
            unit = None;
        }
        Type::Double | Type::Decimal { .. } if unit.is_none() => {
            return Err(named.fault(Fault::expected(
                "a column of timestamps or integers",
                format_args!("one of type {kind}; if it counts seconds, add `unit: s`"),
            )));
        }
        Type::Double | Type::Decimal { .. } => {}
        _ if kind.integer_range().is_some() => {}
        _ => {
            let advice = if matches!(kind, Type::DateTime(_) | Type::Date) {
                "; make it a timestamp with a `zone`"
            } else {
                ""
            };
            return Err(named.fault(Fault::expected(
                "a column of timestamps or integers",
                format_args!("one of type {kind}{advice}"),
            )));
        }
    }
    let advance_when_idle = time.optional("advance_when_idle")?;
    if advance_when_idle == Some(true)
        && ["idle_after", "out_of_order"].iter().any(|key| time.get(key).is_none())
    {
        time.forbid(&["advance_when_idle"], "needs both `idle_after` and `out_of_order`")?;
    }
    Ok(EventTime {
        advance_when_idle: advance_when_idle.unwrap_or(true),
        of_row: RowTime { expr: typed.expr, kind, unit },
        shown: text.written,
        out_of_order: time.optional("out_of_order")?,
        idle_after: time.optional("idle_after")?,
        max_ahead: time.optional("max_ahead")?,
        place: time.node.place,
    })
}

/// Whether `expr`, on rows of `schema`, is a column of `read` or a field of one.
fn is_path(expr: &Expr, read: Schema, schema: Schema) -> bool {
    match expr {
        Expr::Slot { index, .. } => read.index_of(schema.columns()[*index].name()).is_some(),
        Expr::Apply(flow_expr::engine::Op::Field(_), whole) => is_path(&whole[0], read, schema),
        _ => false,
    }
}

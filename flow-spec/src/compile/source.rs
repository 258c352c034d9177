//! A source and its event time.

use flow_core::engine::stable_hash;
use flow_core::{Column, Fallible, Row, Schema, Span, Timestamp, Type, Value};
use flow_runtime::engine::{Aspect, Description};
use flow_runtime::{OutOfOrder, SourceStream};
use serde::Deserialize;

use super::{Compiler, lineage, schema};
use crate::Connection;
use crate::error::{Checked, Fault};
use crate::tree::Cursor;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    S,
    Ms,
    Us,
}

#[derive(Debug, thiserror::Error)]
#[error("it has no event time, as `{column}` is null or missing")]
struct NoTime {
    column: &'static str,
}

impl<'a> Compiler<'a, '_> {
    pub(super) fn source(&mut self, name: &'a str, source: Cursor<'a>) -> Checked<()> {
        let (kind, options) = self.connector(
            source,
            &["schema", "time", "max_rate"],
            self.registry.connectors.sources().keys(),
        )?;
        let columns = source.require("schema")?;
        let (schema, time_formats) = schema::with_formats(columns)?;
        let spelled = time_formats.iter().try_fold(
            flow_format::SourceSchema::from(schema),
            |spelled, (column, format)| {
                spelled.time(&[column], flow_format::TimeSpelling::new().format(format))
            },
        );
        let endpoint = self.endpoint(name, kind, options, spelled.map_err(|error| columns.fault(error))?);
        let connection = self.registry.connectors.connection(&endpoint);
        let mut stream = self.connect(kind, &connection).map_err(|error| options.fault(error))?;
        if let Some(time) = source.get("time") {
            stream = with_time(stream, schema, time)?;
            self.describe_time(name, time)?;
            self.check(time)?;
        }
        if let Some(rate) = source.get("max_rate") {
            stream = stream.max_rate(rate.read()?);
            self.check(rate)?;
        }
        self.describe_rules(name, source);
        self.meanings.insert(name.to_owned(), lineage::plain(schema.columns().iter().map(Column::name)));
        self.streams.add_errors(name, vec![stream.errors()], &stream);
        self.streams.add(name, schema, move || (*stream).clone());
        Ok(())
    }

    fn describe_time(&self, source: &str, time: Cursor<'_>) -> Checked<()> {
        let unit = match time.optional("unit")? {
            Some(Unit::S) => " in seconds",
            Some(Unit::Us) => " in microseconds",
            Some(Unit::Ms) | None => "",
        };
        let text = format!("`{}`{unit}", time.require("column")?.text()?);
        let hash = stable_hash(&text);
        self.pipeline.describe(Description::new(source, Aspect::EventTime, "time", text, hash));
        Ok(())
    }

    fn connect(&mut self, kind: &str, connection: &Connection<'_>) -> Fallible<SourceStream<Row>> {
        let stand_in = self.stand_ins.as_mut().map(|stand_ins| stand_ins.source(&self.pipeline, connection));
        match (stand_in.transpose()?.flatten(), self.registry.connectors.sources().get(kind)) {
            (Some(stream), _) => Ok(stream),
            (None, Some(make)) => Ok(self.pipeline.source(connection.name(), make.create(connection)?)),
            (None, None) => {
                Err(Fault::unknown("connector", kind, self.registry.connectors.sources().keys()).into())
            }
        }
    }
}

fn with_time(stream: SourceStream<Row>, schema: Schema, time: Cursor<'_>) -> Checked<SourceStream<Row>> {
    let named =
        time.allow(&["column", "unit", "out_of_order", "idle_after", "max_ahead"])?.require("column")?;
    let index = schema.require(&named.text()?).map_err(|error| named.fault(error))?;
    let column = &schema.columns()[index];
    match column.kind() {
        Type::Timestamp => {
            time.forbid(&["unit"], "is for a column of integers; make the column int64, or remove it")?
        }
        Type::Int64 | Type::UInt64 => {}
        other => {
            return Err(named.fault(Fault::expected(
                "a column of timestamps or integers",
                format_args!("one of type {other}"),
            )));
        }
    }
    let unit = time.optional("unit")?.unwrap_or(Unit::Ms);
    let time_of = move |row: &Row| {
        let count = match row.values()[index] {
            Value::Timestamp(time) => return Ok(time),
            Value::Int64(count) => count,
            Value::UInt64(count) => count.try_into().unwrap_or(i64::MAX),
            _ => return Err(NoTime { column: column.name() }.into()),
        };
        Ok(match unit {
            Unit::S => Timestamp::from_seconds(count),
            Unit::Ms => Timestamp::from_millis(count),
            Unit::Us => Timestamp::from_millis(count.div_euclid(1000)),
        })
    };
    let out_of_order = time.optional::<Span>("out_of_order")?.map(OutOfOrder::by).unwrap_or_default();
    let stream = stream.try_event_time(time_of, out_of_order);
    let stream = time.optional("idle_after")?.into_iter().fold(stream, SourceStream::idle_after);
    Ok(time.optional("max_ahead")?.into_iter().fold(stream, SourceStream::max_ahead))
}

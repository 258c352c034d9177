//! The sinks `print` and `blackhole`.

use std::io::Write;

use flow_connector::{Abilities, AnySink, Changes, Connection, SinkFactory};
use flow_core::{
    Barrier, Error, ErrorKind, Fallible, Messages, Prepared, Row, Sink, SinkContext, SinkWriter, Slot, Zone,
};
use flow_expr::engine::flink_text;
use flow_plan::engine::split_change;
use serde::Deserialize;

pub(super) struct Print;

pub(super) struct Blackhole;

fn takes_all() -> Abilities {
    let mut abilities = Abilities::default();
    abilities.changes = Changes::Retractions;
    abilities
}

impl SinkFactory for Print {
    fn abilities(&self, _: &Connection<'_>) -> Fallible<Abilities> {
        Ok(takes_all())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        struct Options {
            print_identifier: Option<String>,
            standard_error: Option<String>,
            /// The session's.
            zone: String,
        }
        let Options { print_identifier, standard_error, zone } = connection.options()?;
        let prefix = print_identifier.map(|identifier| format!("{identifier}> ")).unwrap_or_default();
        Ok(AnySink::new(Lines {
            prefix: Some(prefix),
            zone: zone.parse()?,
            is_error: standard_error.is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
        }))
    }
}

impl SinkFactory for Blackhole {
    fn abilities(&self, _: &Connection<'_>) -> Fallible<Abilities> {
        Ok(takes_all())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct NoOptions {}
        connection
            .options::<NoOptions>()
            .map(|_| AnySink::new(Lines { prefix: None, zone: Zone::default(), is_error: false }))
    }
}

/// Writes `+I[1, a]` for each row, or with no prefix nothing at all.
#[derive(Clone)]
struct Lines {
    prefix: Option<String>,
    zone: Zone,
    is_error: bool,
}

impl Sink<Row> for Lines {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<Row>>> {
        Ok(Box::new(self.clone()))
    }

    fn is_standard_output(&self) -> bool {
        self.prefix.is_some() && !self.is_error
    }

    fn for_slot(&self, _: Slot) -> Option<Self> {
        Some(self.clone())
    }
}

impl SinkWriter<Row> for Lines {
    fn write(&mut self, messages: Messages<'_, Row>) -> Fallible {
        let Some(prefix) = &self.prefix else { return Ok(()) };
        let mut lines = String::new();
        for message in messages {
            let (columns, change) = (message.value.schema().columns(), split_change(message.value));
            let text = |(value, column): (&flow_core::Value, &flow_core::Column)| match value {
                flow_core::Value::Null => "null".to_owned(),
                flow_core::Value::Bytes(bytes) => {
                    format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
                }
                _ => flink_text(value, column.kind(), &self.zone),
            };
            let line = format!(
                "{prefix}{}[{}]",
                change.kind.symbol(),
                change.record.iter().zip(columns).map(text).collect::<Vec<_>>().join(", ")
            );
            // A row stays on its line, and cannot steer a terminal.
            line.chars().for_each(|letter| {
                if letter.is_control() { lines.extend(letter.escape_default()) } else { lines.push(letter) }
            });
            lines.push('\n');
        }
        // One write under the lock keeps the workers' lines apart.
        let written = if self.is_error {
            std::io::stderr().write_all(lines.as_bytes())
        } else {
            std::io::stdout().write_all(lines.as_bytes())
        };
        written.map_err(|error| Error::new(ErrorKind::Unavailable, error).into())
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        Ok(Vec::new())
    }
}

//! Flink's formats, for any connector.

use flow_connector::{Abilities, AnyDecoder, AnyEncoder, Changes, Connection, Connectors, Format};
use flow_core::{Column, Fallible, Row, Schema, Type, Value};
use flow_format::engine::{
    CsvDialect, Debezium, DebeziumOptions, FlinkCsv, FlinkJson, FlinkJsonEncoder, FlinkStyle, Lines,
};
use flow_format::{BigEndian, Decoder, Encoder};
use serde::Deserialize;

use super::format_options::{DEBEZIUM, PREFIXED};

pub(super) fn add_to(connectors: Connectors) -> Connectors {
    let all = [
        ("flink-json", Flink::Json),
        ("flink-csv", Flink::Csv),
        (DEBEZIUM, Flink::Debezium),
        ("raw", Flink::Raw),
    ];
    all.into_iter().fold(connectors.format(PREFIXED, Prefixed), |connectors, (name, format)| {
        connectors.format(name, format)
    })
}

#[derive(PartialEq, Eq)]
enum Flink {
    Json,
    Csv,
    Debezium,
    Raw,
}

/// What a table's options have been translated to.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// What a column's name has before that of its field.
    prefix: String,
    is_iso: bool,
    ignores_errors: bool,
    ignores_overflow: bool,
    fails_on_missing_field: bool,
    omits_nulls: bool,
    debezium: DebeziumOptions,
    separator: String,
    quote: String,
    inner_separator: String,
    null: Option<String>,
    allows_comments: bool,
}

fn without_prefix(connection: &Connection<'_>, prefix: &str) -> Fallible<Schema> {
    let field = |column: &Column| {
        Column::new(column.name().strip_prefix(prefix).unwrap_or(column.name()), column.kind().clone())
            .required(column.is_required())
    };
    Ok(Schema::new(connection.schema().columns().iter().map(field))?)
}

impl Options {
    fn style(&self) -> FlinkStyle {
        let Self { is_iso, ignores_errors, ignores_overflow, fails_on_missing_field, .. } = *self;
        FlinkStyle { is_iso, ignores_errors, ignores_overflow, fails_on_missing_field }
    }

    fn json_encoder(&self) -> FlinkJsonEncoder {
        FlinkJsonEncoder { is_iso: self.is_iso, omits_nulls: self.omits_nulls }
    }

    fn csv(&self, schema: Schema) -> FlinkCsv {
        let (separator, quote) = (self.separator.bytes().next().unwrap_or(b','), self.quote.bytes().next());
        let dialect = CsvDialect {
            separator,
            quote,
            inner_separator: self.inner_separator.clone(),
            null: self.null.clone(),
            allows_comments: self.allows_comments,
        };
        FlinkCsv::new(schema, dialect, self.style())
    }
}

/// Any other format, for columns whose names have a prefix.
struct Prefixed;

impl Prefixed {
    fn inner<'a>(connection: &Connection<'a>) -> Fallible<(Schema, flow_connector::ChosenFormat<'a>)> {
        let schema = without_prefix(connection, &connection.texts("prefix")?.concat())?;
        Ok((schema, connection.format("format", "")?.for_columns(schema)))
    }
}

impl Format for Prefixed {
    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        Self::inner(connection)?.1.decoder()
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        let (schema, format) = Self::inner(connection)?;
        Ok(AnyEncoder::new(Renamed(schema, format.encoder()?)))
    }
}

impl Format for Flink {
    fn abilities(&self) -> Abilities {
        let mut abilities = Abilities::default();
        abilities.changes = if *self == Self::Debezium { Changes::Retractions } else { Changes::Inserts };
        (abilities.is_text, abilities.has_one_column) = (true, *self == Self::Raw);
        abilities
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let options: Options = connection.options()?;
        let schema = without_prefix(connection, &options.prefix)?;
        Ok(match self {
            Self::Json => AnyDecoder::new(FlinkJson::new(schema, options.style(), connection.limits())),
            Self::Csv => AnyDecoder::new(options.csv(schema)),
            Self::Debezium => AnyDecoder::new(Debezium::new(
                schema,
                &options.debezium,
                options.style(),
                connection.limits(),
            )?),
            Self::Raw if is_text_or_bytes(schema) => AnyDecoder::new(Raw(schema)),
            Self::Raw => AnyDecoder::new(BigEndian::new(schema)?),
        })
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        let options: Options = connection.options()?;
        let schema = without_prefix(connection, &options.prefix)?;
        Ok(match self {
            Self::Json if schema != connection.schema() => {
                AnyEncoder::new(Renamed(schema, options.json_encoder()))
            }
            Self::Json => AnyEncoder::new(options.json_encoder()),
            Self::Csv => AnyEncoder::new(options.csv(schema)),
            Self::Debezium => AnyEncoder::new(Debezium::encoder(options.json_encoder())),
            Self::Raw if is_text_or_bytes(schema) => AnyEncoder::new(Raw(schema)),
            Self::Raw => AnyEncoder::new(BigEndian::new(schema)?),
        })
    }

    fn extension(&self) -> Option<&str> {
        Some(match self {
            Self::Json | Self::Debezium => "json",
            Self::Csv => "csv",
            Self::Raw => "txt",
        })
    }
}

fn is_text_or_bytes(schema: Schema) -> bool {
    matches!(schema.columns(), [only] if matches!(only.kind(), Type::String | Type::Bytes))
}

/// A message as it is. An empty one is a value like any other.
#[derive(Clone)]
struct Raw(Schema);

impl Decoder for Raw {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let value = if *self.0.columns()[0].kind() == Type::Bytes {
            message.into()
        } else {
            str::from_utf8(message)?.into()
        };
        Ok(Row::of_values(self.0, [value]))
    }

    fn lines(&self) -> Lines {
        Lines { keeps_blank: true, ..Lines::default() }
    }
}

impl Encoder<Row> for Raw {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match &row.values()[0] {
            Value::String(text) => out.extend_from_slice(text.as_bytes()),
            Value::Bytes(bytes) => out.extend_from_slice(bytes),
            _ => {}
        }
        Ok(())
    }
}

/// Writes rows under other names.
#[derive(Clone)]
struct Renamed<E>(Schema, E);

impl<E: Encoder<Row>> Encoder<Row> for Renamed<E> {
    fn check_start(&self, subject: &str) -> Fallible {
        self.1.check_start(subject)
    }

    fn open(&self, subject: &str) -> Fallible {
        self.1.open(subject)
    }
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        self.1.encode(&Row::of_values(self.0, row.values().iter().cloned()), out)
    }
}

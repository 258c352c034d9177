//! The grammar of types: SQL's names for them, and in documents their own too.

use flow_core::{Column, Schema, Type};
use flow_options::engine::{Checked, Fault};

use super::cursor::{Parser, TokenKind};
use crate::settings::Dialect;

/// A type as a cast or a column names it.
#[derive(Debug, Clone)]
pub struct TypeName {
    pub kind: Type,
    pub length: Option<Length>,
    pub is_required: bool,
    pub(super) written: String,
}

/// What a cast cuts its result to. No column keeps to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// Characters or bytes, filled up to so many.
    Exactly(usize),
    AtMost(usize),
    /// The digits of a time's fraction.
    Digits(u8),
}

const SQL_NAMES: [&str; 26] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "INTEGER",
    "BIGINT",
    "FLOAT",
    "REAL",
    "DOUBLE",
    "DECIMAL",
    "NUMERIC",
    "CHAR",
    "VARCHAR",
    "STRING",
    "BINARY",
    "VARBINARY",
    "BYTES",
    "DATE",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMP_LTZ",
    "INTERVAL",
    "ARRAY",
    "MAP",
    "MULTISET",
    "ROW",
];

impl Parser {
    pub fn type_name(&mut self) -> Checked<TypeName> {
        let start = self.clone();
        let (mut kind, mut length) = self.nested(Self::bare_type)?;
        let mut is_required = self.eat_nullability();
        while self.dialect == Dialect::Flink
            && let Some(word) = self.eat_any(&["ARRAY", "MULTISET"])
        {
            kind = if word == "ARRAY" { Type::List(Box::new(kind)) } else { multiset(kind) };
            Schema::new([Column::new("", kind.clone())]).map_err(|error| self.at().fault(error))?;
            length = None;
            is_required = self.eat_nullability();
        }
        let mut written = String::new();
        for token in self.since(&start).rest() {
            let is_apart =
                token.kind != TokenKind::Symbol && written.ends_with(|last: char| !"<(,".contains(last));
            written += &format!("{}{token}", if is_apart { " " } else { "" });
        }
        Ok(TypeName { kind, length, is_required, written })
    }

    fn eat_nullability(&mut self) -> bool {
        self.dialect == Dialect::Flink && self.eat_any(&["NOT NULL", "NULL"]) == Some("NOT NULL")
    }

    fn size<N: std::str::FromStr>(&mut self) -> Checked<Option<N>> {
        self.sees("(").then(|| self.bracketed(Self::count)).transpose()
    }

    fn fraction_digits(&mut self, usual: u8) -> Checked<u8> {
        let at = self.at();
        Some(self.size()?.unwrap_or(usual))
            .filter(|digits| *digits <= 9)
            .ok_or_else(|| at.fault(Fault::expected("0 to 9 digits", "more")))
    }

    fn bare_type(&mut self) -> Checked<(Type, Option<Length>)> {
        let at = self.at();
        let is_flink = self.dialect == Dialect::Flink;
        let word = self.name().map_err(|_| self.expected("a type"))?.value;
        let kind = match word.to_lowercase().as_str() {
            "tinyint" => Type::Int8,
            "smallint" => Type::Int16,
            "int" | "integer" => Type::Int32,
            "bigint" => Type::Int64,
            "float" | "real" => Type::Float,
            "double" => {
                self.eat("PRECISION");
                Type::Double
            }
            "boolean" => Type::Boolean,
            "string" => Type::String,
            "text" if !is_flink => Type::String,
            "bytes" => Type::Bytes,
            "date" => Type::Date,
            "char" | "character" => {
                return Ok((Type::String, Some(Length::Exactly(self.size()?.unwrap_or(1)))));
            }
            "binary" => return Ok((Type::Bytes, Some(Length::Exactly(self.size()?.unwrap_or(1))))),
            "varchar" => return Ok((Type::String, self.size()?.map(Length::AtMost))),
            "varbinary" => return Ok((Type::Bytes, self.size()?.map(Length::AtMost))),
            "time" => {
                let digits = self.fraction_digits(if is_flink { 0 } else { 9 })?;
                self.eat("WITHOUT TIME ZONE");
                return Ok((Type::Time, Some(Length::Digits(digits))));
            }
            "decimal" | "dec" | "numeric" => {
                let digits = if is_flink && !self.sees("(") {
                    vec![10]
                } else {
                    self.bracketed(|parser| parser.list(Self::count::<u8>))?
                };
                let digits: Vec<_> = digits.iter().map(u8::to_string).collect();
                format!("decimal({})", digits.join(",")).parse().map_err(|error| at.fault(error))?
            }
            "timestamp" => {
                let digits = self.fraction_digits(if is_flink { 6 } else { 3 })?;
                let zone = self.eat_any(&["WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]);
                if zone.map_or(is_flink, |zone| zone.starts_with("WITHOUT")) {
                    Type::DateTime(digits)
                } else {
                    Type::timestamp(digits)
                }
            }
            "timestamp_ltz" => Type::timestamp(self.fraction_digits(6)?),
            "datetime" if !is_flink => Type::DateTime(self.fraction_digits(3)?),
            "interval" if is_flink => {
                let unit = self.interval_unit()?;
                self.eat("TO").then(|| self.interval_unit()).transpose()?;
                if ["YEAR", "MONTH"].contains(&unit) { Type::Months } else { Type::Interval }
            }
            "array" | "list" => Type::List(Box::new(self.inner_types::<1>()?[0].clone())),
            "multiset" => multiset(self.inner_types::<1>()?[0].clone()),
            "map" => {
                let [key, value] = self.inner_types()?;
                Type::Map(Box::new(key), Box::new(value))
            }
            "row" | "struct" => Type::Struct(self.fields()?),
            _ if is_flink => return Err(at.fault(Fault::unknown("type", &word, SQL_NAMES))),
            own => own.parse().map_err(|error| at.fault(error))?,
        };
        Ok((kind, None))
    }

    fn inner_types<const N: usize>(&mut self) -> Checked<[Type; N]> {
        self.expect("<")?;
        let kinds = self.list(|parser| Ok(parser.type_name()?.kind))?;
        let kinds =
            kinds.try_into().map_err(|_| self.expected(if N == 1 { "one type" } else { "two types" }))?;
        self.expect(">").map(|()| kinds)
    }

    fn fields(&mut self) -> Checked<Schema> {
        let at = self.at();
        let close = if self.eat("(") { ")" } else { self.expect("<").map(|()| ">")? };
        let fields = self.list(|parser| {
            let name = parser.name()?;
            parser.eat(":");
            let field = Column::new(name.value, parser.type_name()?.kind);
            // A field's description.
            if parser.peek().kind == TokenKind::Text {
                parser.take();
            }
            Ok(field.required(parser.eat("required")))
        })?;
        self.expect(close)?;
        Schema::new(fields).map_err(|error| at.fault(error))
    }
}

/// A multiset is held as each value with its count.
fn multiset(item: Type) -> Type {
    Type::Map(Box::new(item), Box::new(Type::Int32))
}

/// A type as Flink names it.
pub fn flink_name(kind: &Type) -> String {
    match kind {
        Type::Int8 => "TINYINT".to_owned(),
        Type::Int16 => "SMALLINT".to_owned(),
        Type::Int32 => "INT".to_owned(),
        Type::Int64 => "BIGINT".to_owned(),
        Type::Decimal { precision, scale } => format!("DECIMAL({precision}, {scale})"),
        Type::Time => "TIME(0)".to_owned(),
        Type::DateTime(digits) => format!("TIMESTAMP({digits})"),
        Type::Timestamp | Type::NanoTimestamp(_) => {
            format!("TIMESTAMP_LTZ({})", kind.fraction_digits().unwrap_or(3))
        }
        Type::Interval => "INTERVAL SECOND(3)".to_owned(),
        Type::Months => "INTERVAL MONTH".to_owned(),
        Type::List(item) => format!("ARRAY<{}>", flink_name(item)),
        Type::Map(key, value) => format!("MAP<{}, {}>", flink_name(key), flink_name(value)),
        Type::Struct(fields) => {
            let fields: Vec<_> = fields
                .columns()
                .iter()
                .map(|field| format!("`{}` {}", field.name(), flink_name(field.kind())))
                .collect();
            format!("ROW<{}>", fields.join(", "))
        }
        same => same.to_string().to_uppercase(),
    }
}

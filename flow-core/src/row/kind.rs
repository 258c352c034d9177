//! The types of columns, and their names.

use std::fmt;
use std::str::FromStr;

use super::{Column, RowError, Schema};
use crate::Decimal;
use crate::hint::did_you_mean;

/// The type of a column. As text it has the name that documents use, such as `list<decimal(12,2)>`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A signed integer.
    Int64,
    /// An unsigned integer.
    UInt64,
    /// A 64-bit floating-point number.
    Double,
    /// True or false.
    Boolean,
    /// UTF-8 text.
    String,
    /// Any bytes; base64 in text formats.
    Bytes,
    /// A [`Timestamp`](crate::Timestamp).
    Timestamp,
    /// Any JSON value.
    Json,
    /// A list of one type.
    List(Box<Type>),
    /// An integer of 8 bits. Its values are [`Value::Int64`](super::Value::Int64), as are those of the next two.
    Int8,
    /// An integer of 16 bits.
    Int16,
    /// An integer of 32 bits.
    Int32,
    /// A 32-bit floating-point number.
    Float,
    /// A [`Decimal`].
    Decimal {
        /// The most digits in all: from 1 to 38.
        precision: u8,
        /// How many of them come after the point.
        scale: u8,
    },
    /// A [`Date`](crate::Date).
    Date,
    /// A [`Time`](crate::Time) of day.
    Time,
    /// A [`NanoTimestamp`](crate::NanoTimestamp) with so many digits in its fraction of a second, but never three. See
    /// [`Type::timestamp`].
    NanoTimestamp(u8),
    /// A [`DateTime`](crate::DateTime) with so many digits in its fraction of a second.
    DateTime(u8),
    /// A [`Span`](crate::Span).
    Interval,
    /// An interval of whole months, whose length depends on where it starts.
    Months,
    /// A nested [`Row`](super::Row).
    Struct(Schema),
    /// Keys of the first type, none of them null, each with a value of the second.
    Map(Box<Type>, Box<Type>),
}

const SCALARS: [(&str, Type); 16] = [
    ("int64", Type::Int64),
    ("uint64", Type::UInt64),
    ("double", Type::Double),
    ("boolean", Type::Boolean),
    ("string", Type::String),
    ("bytes", Type::Bytes),
    ("timestamp", Type::Timestamp),
    ("json", Type::Json),
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("float", Type::Float),
    ("date", Type::Date),
    ("time", Type::Time),
    ("interval", Type::Interval),
    ("months", Type::Months),
];

/// Every walk over a type or a value recurses, so this bounds the stack.
pub(crate) const MAX_DEPTH: usize = 32;

impl Type {
    /// The type of instants with `digits` digits in their fraction of a second, nine at most.
    pub fn timestamp(digits: u8) -> Self {
        if digits == 3 { Self::Timestamp } else { Self::NanoTimestamp(digits.min(9)) }
    }

    /// The least and the greatest value of an integer type.
    #[doc(hidden)]
    pub fn integer_range(&self) -> Option<std::ops::RangeInclusive<i128>> {
        let bits = match self {
            Self::UInt64 => return Some(0..=u64::MAX.into()),
            Self::Int8 => 8,
            Self::Int16 => 16,
            Self::Int32 => 32,
            Self::Int64 => 64,
            _ => return None,
        };
        Some(-1 << (bits - 1)..=(1 << (bits - 1)) - 1)
    }

    /// How many digits a timestamp or a datetime has in its fraction of a second.
    #[doc(hidden)]
    pub fn fraction_digits(&self) -> Option<u8> {
        match self {
            Self::Timestamp => Some(3),
            Self::NanoTimestamp(digits) | Self::DateTime(digits) => Some(*digits),
            _ => None,
        }
    }

    /// Whether it, or a type at any depth inside it, meets `condition`.
    #[doc(hidden)]
    pub fn has(&self, condition: &impl Fn(&Self) -> bool) -> bool {
        condition(self)
            || match self {
                Self::List(item) => item.has(condition),
                Self::Map(key, value) => key.has(condition) || value.has(condition),
                Self::Struct(fields) => fields.columns().iter().any(|field| field.kind().has(condition)),
                _ => false,
            }
    }

    pub(super) fn depth(&self) -> usize {
        match self {
            Self::List(item) => 1 + item.depth(),
            Self::Map(key, value) => 1 + key.depth().max(value.depth()),
            Self::Struct(fields) => 1 + fields.depth(),
            _ => 0,
        }
    }
}

/// Reads a type from the start of a text, and leaves the rest.
pub(super) struct TypeReader<'a> {
    pub(super) rest: &'a str,
    whole: &'a str,
}

impl<'a> TypeReader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, whole: text }
    }

    fn refuse(&self, hint: &str) -> RowError {
        RowError::UnknownType { name: self.whole.trim().chars().take(200).collect(), hint: hint.to_owned() }
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: &str, hint: &str) -> Result<(), RowError> {
        if self.eat(mark) { Ok(()) } else { Err(self.refuse(hint)) }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|letter| !is_word_letter(letter)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    pub(super) fn kind(&mut self, depth: usize) -> Result<Type, RowError> {
        if depth > MAX_DEPTH {
            return Err(RowError::TooDeep { limit: MAX_DEPTH });
        }
        match self.word() {
            "list" => {
                const HINT: &str = "write a list as list<string>";
                self.expect("<", HINT)?;
                let item = self.kind(depth + 1)?;
                self.expect(">", HINT).map(|()| Type::List(Box::new(item)))
            }
            "map" => {
                const HINT: &str = "write a map as map<string, int64>";
                self.expect("<", HINT)?;
                let key = self.kind(depth + 1)?;
                self.expect(",", HINT)?;
                let value = self.kind(depth + 1)?;
                self.expect(">", HINT).map(|()| Type::Map(Box::new(key), Box::new(value)))
            }
            "struct" => self.fields(depth).map(Type::Struct),
            "decimal" => self.decimal(),
            "timestamp" => self.digits().map(Type::timestamp),
            "datetime" => self.digits().map(Type::DateTime),
            name => {
                let others = ["decimal(P,S)", "datetime", "list<T>", "map<K, V>", "struct<NAME T>"];
                let hint = || did_you_mean(name, SCALARS.iter().map(|(known, _)| *known).chain(others));
                let found = SCALARS.iter().find(|(known, _)| *known == name).map(|(_, kind)| kind.clone());
                found.ok_or_else(|| RowError::UnknownType { name: name.to_owned(), hint: hint() })
            }
        }
    }

    fn digits(&mut self) -> Result<u8, RowError> {
        const HINT: &str = "its digits after the second go from 0 to 9, as in timestamp(6)";
        if !self.eat("(") {
            return Ok(3);
        }
        let digits =
            self.word().parse().ok().filter(|digits| *digits <= 9).ok_or_else(|| self.refuse(HINT))?;
        self.expect(")", HINT).map(|()| digits)
    }

    fn decimal(&mut self) -> Result<Type, RowError> {
        const HINT: &str = "give its digits in all, up to 38, and those after the point, as in decimal(12,2)";
        self.expect("(", HINT)?;
        let precision = self.word().parse();
        let scale = if self.eat(",") { self.word().parse() } else { Ok(0) };
        match (precision, scale) {
            (Ok(precision @ 1..=Decimal::MAX_DIGITS), Ok(scale)) if scale <= precision && self.eat(")") => {
                Ok(Type::Decimal { precision, scale })
            }
            _ => Err(self.refuse(HINT)),
        }
    }

    fn fields(&mut self, depth: usize) -> Result<Schema, RowError> {
        const HINT: &str = "write a struct as struct<id int64, name string>";
        self.expect("<", HINT)?;
        let mut fields = Vec::new();
        while !self.eat(">") {
            if !fields.is_empty() {
                self.expect(",", HINT)?;
            }
            let name = self.field_name().ok_or_else(|| self.refuse(HINT))?;
            self.eat(":");
            fields.push(Column::new(name, self.kind(depth + 1)?).required(self.eat("required")));
        }
        Schema::new(fields)
    }

    fn field_name(&mut self) -> Option<String> {
        if !self.eat("\"") {
            return Some(self.word().to_owned()).filter(|name| !name.is_empty());
        }
        let mut name = String::new();
        loop {
            let (part, rest) = self.rest.split_once('"')?;
            name += part;
            let doubled = rest.strip_prefix('"');
            self.rest = doubled.unwrap_or(rest);
            match doubled {
                Some(_) => name.push('"'),
                None => return Some(name),
            }
        }
    }
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl FromStr for Type {
    type Err = RowError;

    fn from_str(text: &str) -> Result<Self, RowError> {
        let mut reader = TypeReader::new(text);
        let kind = reader.kind(0)?;
        match reader.rest.trim() {
            "" => Ok(kind),
            rest => Err(reader.refuse(&format!("it should end before `{rest:.40}`"))),
        }
    }
}

/// This text is stored with every row, and is read back by `FromStr`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::NanoTimestamp(digits) => write!(f, "timestamp({digits})"),
            Self::DateTime(digits) => write!(f, "datetime({digits})"),
            Self::Struct(fields) => {
                f.write_str("struct<")?;
                for (index, field) in fields.columns().iter().enumerate() {
                    f.write_str(if index == 0 { "" } else { ", " })?;
                    match field.name() {
                        name if !name.is_empty() && name.chars().all(is_word_letter) => f.write_str(name)?,
                        name => write!(f, "\"{}\"", name.replace('"', "\"\""))?,
                    }
                    write!(f, " {}{}", field.kind(), if field.is_required() { " required" } else { "" })?;
                }
                f.write_str(">")
            }
            scalar => f.write_str(SCALARS.iter().find(|(_, known)| known == scalar).ok_or(fmt::Error)?.0),
        }
    }
}

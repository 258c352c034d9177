//! Text to a column's value: the rules that JSON and CSV share.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flow_core::{Decimal, Type, Value};

use crate::error::{Advice, FormatError};
use crate::numbers::{PLAIN_NUMBER, RANGE, integer};
use crate::schema::SourceSchema;
use crate::times::{self, TimeSpelling};

pub(crate) type ReadJson = std::sync::Arc<dyn Fn(&str, &Type) -> Result<Value, FormatError> + Send + Sync>;

/// How the values of one column, field or item are read.
#[derive(Clone)]
pub(crate) struct Cell {
    pub(crate) kind: Type,
    pub(crate) time: TimeSpelling,
    pub(crate) inner: Inner,
    /// Whether it takes the other spellings that files have. A cast does not, since `TRY_CAST` tells by its failing.
    pub(crate) is_lenient: bool,
    /// Whether a string takes an object or an array of JSON, as its text.
    pub(crate) takes_nested: bool,
    /// If set, it reads JSON in place of all these rules.
    pub(crate) own_rules: Option<ReadJson>,
}

#[derive(Clone)]
pub(crate) enum Inner {
    None,
    Item(Box<Cell>),
    KeyAndValue(Box<[Cell; 2]>),
    Fields(SourceSchema),
}

impl Cell {
    pub(crate) fn new(kind: &Type) -> Self {
        let inner = match kind {
            Type::List(item) => Inner::Item(Box::new(Self::new(item))),
            Type::Map(key, value) => Inner::KeyAndValue(Box::new([Self::strict(key), Self::new(value)])),
            Type::Struct(fields) => Inner::Fields((*fields).into()),
            _ => Inner::None,
        };
        Self {
            kind: kind.clone(),
            time: TimeSpelling::new(),
            inner,
            is_lenient: true,
            takes_nested: false,
            own_rules: None,
        }
    }

    pub(crate) fn strict(kind: &Type) -> Self {
        let mut cell = Self::new(kind);
        cell.make_strict();
        cell
    }

    fn make_strict(&mut self) {
        self.is_lenient = false;
        match &mut self.inner {
            Inner::None => {}
            Inner::Item(item) => item.make_strict(),
            Inner::KeyAndValue(parts) => parts[1].make_strict(),
            Inner::Fields(fields) => fields.cells.iter_mut().for_each(Self::make_strict),
        }
    }

    /// What it holds, inside any lists and maps.
    pub(crate) fn innermost(&self) -> &Self {
        match &self.inner {
            Inner::Item(item) => item.innermost(),
            Inner::KeyAndValue(parts) => parts[1].innermost(),
            Inner::None | Inner::Fields(_) => self,
        }
    }

    pub(crate) fn innermost_mut(&mut self) -> &mut Self {
        match self {
            Self { inner: Inner::Item(item), .. } => item.innermost_mut(),
            Self { inner: Inner::KeyAndValue(parts), .. } => parts[1].innermost_mut(),
            itself => itself,
        }
    }

    pub(crate) fn fields(&self) -> Option<&SourceSchema> {
        if let Inner::Fields(fields) = &self.inner { Some(fields) } else { None }
    }

    pub(crate) fn fields_mut(&mut self) -> Option<&mut SourceSchema> {
        if let Inner::Fields(fields) = &mut self.inner { Some(fields) } else { None }
    }

    /// Whether its text is JSON.
    pub(crate) fn is_nested(&self) -> bool {
        self.kind == Type::Json || !matches!(self.inner, Inner::None)
    }

    pub(crate) fn is_number(&self) -> bool {
        self.kind.integer_range().is_some()
            || matches!(self.kind, Type::Double | Type::Float | Type::Decimal { .. })
    }

    /// The error has no name for the column yet. Each struct that it is inside adds one.
    #[cold]
    pub(crate) fn refuse(&self, text: &str, advice: Advice) -> FormatError {
        FormatError::Cell {
            column: String::new(),
            kind: self.kind.clone(),
            text: text.chars().take(80).collect(),
            advice,
        }
    }

    /// Reads any type that is not nested.
    pub(crate) fn scalar(&self, text: &str) -> Result<Value, Advice> {
        let bare = text.trim();
        match &self.kind {
            Type::String => Ok(text.into()),
            Type::Boolean => self.boolean(bare),
            Type::Bytes => {
                BASE64_STANDARD.decode(bare).map(|bytes| bytes[..].into()).or(Err(", which is not base64"))
            }
            Type::Interval => times::interval(bare).map(Value::Interval),
            Type::Months => times::months(bare).map(Value::Months),
            Type::Timestamp | Type::NanoTimestamp(_) | Type::DateTime(_) | Type::Date | Type::Time => {
                self.time.read(bare, &self.kind, self.is_lenient)
            }
            _ if self.is_number() => number(bare, &self.kind).or_else(|advice| {
                let plain = crate::numbers::with_one_meaning(bare).filter(|_| self.is_lenient);
                number(&plain.ok_or(advice)?.0, &self.kind)
            }),
            _ => Err(""),
        }
    }

    fn boolean(&self, text: &str) -> Result<Value, Advice> {
        let is_any = |word: &str, digit: &str, letter: &str| {
            text.eq_ignore_ascii_case(word)
                || text == digit
                || (self.is_lenient && text.eq_ignore_ascii_case(letter))
        };
        match (is_any("true", "1", "t"), is_any("false", "0", "f")) {
            (false, false) => Err("; write true or false"),
            (flag, _) => Ok(flag.into()),
        }
    }
}

fn number(text: &str, kind: &Type) -> Result<Value, Advice> {
    let has_overflowed = |is_infinite: bool| is_infinite && text.ends_with(|c: char| c.is_ascii_digit());
    match *kind {
        Type::Double => match text.parse::<f64>().or(Err(PLAIN_NUMBER))? {
            number if has_overflowed(number.is_infinite()) => Err(RANGE),
            number => Ok(number.into()),
        },
        Type::Float => match text.parse::<f32>().or(Err(PLAIN_NUMBER))? {
            number if has_overflowed(number.is_infinite()) => Err(RANGE),
            number => Ok(number.into()),
        },
        Type::Decimal { precision, scale } => {
            let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
            let exact =
                text.parse::<Decimal>().map_err(|_| if is_number() { RANGE } else { PLAIN_NUMBER })?;
            match exact.rescale(scale) {
                Some(scaled) if scaled != exact => Err(
                    ", which has more digits after the point; give the column more, and `round` it in a later step",
                ),
                scaled => scaled.filter(|scaled| scaled.fits(precision)).map(Value::Decimal).ok_or(RANGE),
            }
        }
        _ => Value::integer(integer(text)?, kind).ok_or(RANGE),
    }
}

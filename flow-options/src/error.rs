//! What can be wrong with a document or a script, and where.

use std::fmt;

use flow_core::{BoxError, Error, did_you_mean};

/// A line and a column, from one. A tree that was not read from text has zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn fault(self, fault: impl Into<BoxError>) -> PlacedError {
        match fault.into().downcast::<PlacedError>() {
            Ok(placed) => placed.or_at(self),
            Err(fault) => PlacedError { file: None, place: self, within: None, fault },
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum Fault {
    #[error("there is no {what} `{name}`; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("`{key}` is missing")]
    Missing { key: String },
    #[error("`{key}` is given twice; remove one")]
    Twice { key: String },
    #[error("expected {wanted}, but found {found}")]
    Expected { wanted: String, found: String },
    #[error("`{key}` {rule}")]
    Misplaced { key: String, rule: &'static str },
    #[error("the {what} is nested deeper than {limit} levels; raise `limits.nesting` to allow that")]
    TooDeep { what: &'static str, limit: usize },
    #[error("the variable {name} is not set; set it, or write ${{{name}:-default}}")]
    Variable { name: String },
}

impl Fault {
    pub fn unknown<S: AsRef<str>>(
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        let hint = match what == "key" && name.ends_with([')', '\'']) {
            true => "inside { }, put quotes around an expression that has a comma".to_owned(),
            false => did_you_mean(name, known),
        };
        Self::Unknown { what, name: name.chars().take(80).collect(), hint }
    }

    pub fn expected(wanted: impl ToString, found: impl ToString) -> Self {
        Self::Expected { wanted: wanted.to_string(), found: found.to_string() }
    }
}

/// A fault in a document or a script, and its place. It is the cause of the [`flow_core::Error`] that a front end returns.
#[derive(Debug, thiserror::Error)]
pub struct PlacedError {
    file: Option<String>,
    place: Place,
    within: Option<String>,
    fault: BoxError,
}

impl PlacedError {
    /// The line and the column, from one, if it was read from text.
    pub fn position(&self) -> Option<(usize, usize)> {
        (self.place.line > 0).then_some((self.place.line, self.place.column))
    }

    /// `error` without its place, if it has one.
    #[doc(hidden)]
    pub fn unplaced(error: BoxError) -> BoxError {
        error.downcast::<Self>().map_or_else(|other| other, |placed| placed.fault)
    }

    #[doc(hidden)]
    pub fn or_at(mut self, place: Place) -> Self {
        if self.position().is_none() {
            self.place = place;
        }
        self
    }

    #[doc(hidden)]
    pub fn within(mut self, kind: &str, name: &str) -> Self {
        self.within.get_or_insert_with(|| format!("{kind} `{name}`"));
        self
    }

    #[doc(hidden)]
    pub fn in_file(self, file: Option<&str>) -> Error {
        Error::invalid(Self { file: self.file.or(file.map(str::to_owned)), ..self })
    }

    /// Puts what the document says in place of what a variable made of it, which may be a secret.
    pub(crate) fn hiding(self, expanded: &str, written: &str) -> Self {
        let message = self.fault.to_string();
        match expanded != written && !expanded.is_empty() && message.contains(expanded) {
            true => Self {
                fault: Fault::expected("another value", format_args!("that of {written}")).into(),
                ..self
            },
            false => self,
        }
    }
}

impl fmt::Display for PlacedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.position()) {
            (Some(file), Some((line, column))) => write!(f, "{file}:{line}:{column}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some((line, column))) => write!(f, "line {line}, column {column}: ")?,
            (None, None) => {}
        }
        self.within.iter().try_for_each(|within| write!(f, "{within}: "))?;
        write!(f, "{}", self.fault)
    }
}

impl serde::de::Error for PlacedError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Place::default().fault(message.to_string())
    }

    fn invalid_type(found: serde::de::Unexpected<'_>, wanted: &dyn serde::de::Expected) -> Self {
        Place::default().fault(Fault::expected(wanted, found))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Place::default().fault(Fault::unknown("choice", name, known))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Place::default().fault(Fault::unknown("key", name, known))
    }

    fn missing_field(key: &'static str) -> Self {
        Place::default().fault(Fault::Missing { key: key.to_owned() })
    }
}

#[doc(hidden)]
pub type Checked<T> = Result<T, PlacedError>;

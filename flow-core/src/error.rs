//! One error type for jobs, sorted by what the caller should do next.

use std::fmt;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What users' functions return, so that `?` works on any error and on text.
pub type Fallible<T = ()> = std::result::Result<T, BoxError>;

/// What Flow's own functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline or its options are wrong, or do not fit the stored state. Change them.
    Invalid,
    /// Input is missing or cannot be read. Mend it and run again.
    Input,
    /// A disk or a service failed. Running again may work.
    Unavailable,
    /// Stored data is damaged, missing or of a newer version. A person must look.
    Damaged,
    /// Another process has taken the job over. Do not restart this one.
    Replaced,
    /// A step's own code returned an error or panicked.
    Failed,
}

/// Why a job could not be built or went no further.
#[derive(thiserror::Error)]
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    step: Option<String>,
    cause: BoxError,
}

impl Error {
    /// An error of `kind`.
    pub fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self(Box::new(Details { kind, step: None, cause: cause.into() }))
    }

    /// An error of the kind [`ErrorKind::Invalid`].
    pub fn invalid(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    /// Recovers an `Error` that was boxed on its way through a user's function; any other gets `kind`.
    pub fn from_boxed(cause: BoxError, kind: ErrorKind) -> Self {
        cause.downcast::<Self>().map_or_else(|other| Self::new(kind, other), |own| *own)
    }

    /// Names the step in which this happened, unless one is named already.
    #[must_use]
    pub fn in_step(mut self, step: &str) -> Self {
        self.0.step.get_or_insert_with(|| step.to_owned());
        self
    }

    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The step in which it happened.
    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    /// The underlying error, without the kind and the step.
    pub fn into_cause(self) -> BoxError {
        self.0.cause
    }

    /// The underlying error, to downcast.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0.cause
    }
}

/// The whole story on one line: the step, the cause, and the causes of that.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = &self.0.step {
            write!(f, "step `{step}`: ")?;
        }
        let mut story = self.0.cause.to_string();
        for deeper in std::iter::successors(self.0.cause.source(), |cause| cause.source()) {
            let text = deeper.to_string();
            if !story.contains(&text) {
                story = format!("{story}: {text}");
            }
        }
        f.write_str(&story)
    }
}

/// Readable, because `main` and tests print a returned error this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

/// The end of a message about an unknown name: the nearest of `known`, or else all of them.
///
/// ```
/// assert_eq!(flow_core::did_you_mean("wehre", ["from", "where"]), "did you mean `where`?");
/// assert_eq!(flow_core::did_you_mean("x", ["from", "where"]), "expected one of `from`, `where`");
/// ```
pub fn did_you_mean<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let name: String = name.to_lowercase().chars().take(200).collect();
    let distance = |other: &S| strsim::osa_distance(&name, &other.as_ref().to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        None => "there are none".to_owned(),
        Some(nearest) if distance(nearest) <= name.len().max(nearest.as_ref().len()).div_ceil(3) => {
            format!("did you mean `{}`?", nearest.as_ref())
        }
        Some(_) => {
            let all: Vec<_> = known.iter().map(|other| format!("`{}`", other.as_ref())).collect();
            format!("expected one of {}", all.join(", "))
        }
    }
}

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

impl ErrorKind {
    /// The status with which `flow` exits: 2 for [`Self::Invalid`], and otherwise 1.
    pub fn exit_status(self) -> u8 {
        if self == Self::Invalid { 2 } else { 1 }
    }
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
    #[doc(hidden)]
    pub fn from_boxed(cause: BoxError, kind: ErrorKind) -> Self {
        cause.downcast::<Self>().map_or_else(|other| Self::new(kind, other), |own| *own)
    }

    /// Names the step in which this happened, unless one is named already.
    #[must_use]
    #[doc(hidden)]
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

/// Lets `?` take a [`Fallible`]. An `Error` that was boxed keeps its kind, and any other is [`ErrorKind::Failed`].
impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self::from_boxed(error, ErrorKind::Failed)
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

/// Runs users' code, turning a panic into an error.
pub fn catch_panic<T>(call: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    #[derive(Debug, thiserror::Error)]
    #[error("panicked: {message}")]
    struct Panicked {
        message: String,
    }

    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)").to_owned();
        Err(crate::Error::new(crate::ErrorKind::Failed, Panicked { message }))
    })
}

//! The secret that opens the door.

use std::path::{Path, PathBuf};

use flow_core::{Error, Result};
use subtle::ConstantTimeEq;

const VARIABLE: &str = "FLOW_TOKEN";
const SHORTEST: usize = 16;

#[derive(Debug, thiserror::Error)]
enum TokenError {
    #[error(
        "live reads need a token; set {VARIABLE}, or give `--token-file`. `openssl rand -hex 16` makes one"
    )]
    Missing,
    #[error("cannot read the token in {}: {source}", file.display())]
    Read { file: PathBuf, source: std::io::Error },
    #[error("a token must be at least {SHORTEST} letters, digits or signs of ASCII, with no space")]
    Weak,
}

/// Where the token is. It is read at each use, so that a file can be replaced.
#[derive(Clone)]
pub(crate) struct Token(Option<PathBuf>);

impl Token {
    pub(crate) fn new(file: Option<&Path>) -> Result<Self> {
        let token = Self(file.map(Path::to_owned));
        token.read().map(|_| token)
    }

    pub(super) fn read(&self) -> Result<String> {
        let text = match &self.0 {
            Some(file) => std::fs::read_to_string(file)
                .map_err(|source| TokenError::Read { file: file.clone(), source }),
            None => std::env::var(VARIABLE).map_err(|_| TokenError::Missing),
        };
        let token = text.map_err(Error::invalid)?.trim_start_matches('\u{feff}').trim().to_owned();
        let is_strong = token.len() >= SHORTEST && token.bytes().all(|byte| byte.is_ascii_graphic());
        if is_strong { Ok(token) } else { Err(Error::invalid(TokenError::Weak)) }
    }

    /// `authorization` is a request's header of that name.
    pub(super) fn is_in(&self, authorization: &[u8]) -> bool {
        let own = self.read().inspect_err(|error| tracing::warn!("no live read is answered: {error}"));
        own.is_ok_and(|own| format!("Bearer {own}").as_bytes().ct_eq(authorization).into())
    }
}

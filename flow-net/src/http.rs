//! HTTP clients that follow no redirect, and whose errors have no address in them, since an address may hold a secret.

use std::path::{Path, PathBuf};
use std::time::Duration;

use flow_core::{BoxError, Error, Result};
use reqwest::{Certificate, Client, Identity, Url, redirect};
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
enum HttpError {
    #[error("cannot use {} for TLS: {source}; it must be a file in PEM", path.display())]
    Pem { path: PathBuf, source: BoxError },
    #[error("cannot make an HTTP client: {reason}")]
    Client { reason: String },
    #[error("the address must start with http:// or https://, and have a host")]
    Url,
}

/// Which servers to trust, and how to show them who is calling. By default, the system's certificates are trusted.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Tls {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    /// Trusts only the certificates in this PEM file.
    pub fn ca(self, file: impl Into<PathBuf>) -> Self {
        Self { ca: Some(file.into()), ..self }
    }

    /// Shows the certificate in one PEM file, whose private key is in the other.
    pub fn identity(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate: Some(certificate.into()), key: Some(key.into()), ..self }
    }

    /// Starts relative paths at `base`.
    #[doc(hidden)]
    pub fn relative_to(self, base: &Path) -> Self {
        let [ca, certificate, key] =
            [self.ca, self.certificate, self.key].map(|path| path.map(|path| base.join(path)));
        Self { ca, certificate, key }
    }

    /// A client whose requests may each take `time_limit`. The files are read now, so a new client finds renewed certificates.
    #[doc(hidden)]
    pub fn client(&self, time_limit: Duration) -> Result<Client> {
        let unusable =
            |path: &Path, source: BoxError| Error::invalid(HttpError::Pem { path: path.to_owned(), source });
        let read = |path: &PathBuf| std::fs::read(path).map_err(|error| unusable(path, error.into()));
        let mut builder =
            Client::builder().redirect(redirect::Policy::none()).timeout(time_limit).user_agent("flow");
        if let Some(path) = &self.ca {
            let trusted =
                Certificate::from_pem_bundle(&read(path)?).map_err(|error| unusable(path, error.into()))?;
            if trusted.is_empty() {
                return Err(unusable(path, "it has no certificate".into()));
            }
            builder = builder.tls_certs_only(trusted);
        }
        if let Some(path) = self.certificate.as_ref().or(self.key.as_ref()) {
            let parts = self.certificate.iter().chain(&self.key).map(read).collect::<Result<Vec<_>>>()?;
            builder = builder.identity(
                Identity::from_pem(&parts.join(&b'\n')).map_err(|error| unusable(path, error.into()))?,
            );
        }
        builder.build().map_err(|error| Error::invalid(HttpError::Client { reason: describe(error) }))
    }
}

/// Reads the address of an HTTP server. The error does not repeat it.
pub fn parse_url(text: &str) -> Result<Url> {
    let url =
        Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    url.ok_or_else(|| Error::invalid(HttpError::Url))
}

/// Why a request failed, without its address.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map_or_else(String::new, ToString::to_string)
}

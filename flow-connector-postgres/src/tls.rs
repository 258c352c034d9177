//! libpq's `sslmode` and its files.

use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use crate::error::PostgresError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(crate) const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Prefer),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

#[derive(Clone)]
pub(crate) struct Tls {
    pub(crate) mode: Mode,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

impl Tls {
    pub(crate) fn ssl_mode(&self) -> SslMode {
        match self.mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    /// The files are read now, so a new connection finds renewed certificates.
    pub(crate) fn connector(&self) -> Result<MakeTlsConnector, PostgresError> {
        let unusable = |path: &Path| {
            let path = path.to_owned();
            move |error: ErrorStack| {
                let reason =
                    error.errors().first().and_then(|first| first.reason()).unwrap_or("it cannot be read");
                PostgresError::Pem { path, source: reason.into() }
            }
        };
        let of_system = || unusable(Path::new("the system's certificates"));
        let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(of_system())?;
        if let Some(path) = &self.ca {
            builder.set_cert_store(X509StoreBuilder::new().map_err(of_system())?.build());
            builder.set_ca_file(path).map_err(unusable(path))?;
        } else if let Some(path) = openssl_probe::probe().cert_file {
            // The OpenSSL of the release archive knows only where the system that built it keeps its certificates.
            builder.set_ca_file(&path).map_err(unusable(&path))?;
        }
        if let Some(path) = &self.certificate {
            builder.set_certificate_chain_file(path).map_err(unusable(path))?;
        }
        if let Some(path) = &self.key {
            builder.set_private_key_file(path, SslFiletype::PEM).map_err(unusable(path))?;
        }
        // As in libpq, `require` checks the certificate too once there is a file to check it with.
        if self.mode == Mode::Prefer || (self.mode == Mode::Require && self.ca.is_none()) {
            builder.set_verify(SslVerifyMode::NONE);
        }
        let checks_name = self.mode == Mode::VerifyFull;
        let mut connector = MakeTlsConnector::new(builder.build());
        connector.set_callback(move |configuration, _| {
            configuration.set_verify_hostname(checks_name);
            Ok(())
        });
        Ok(connector)
    }
}

//! How to reach a database, and one connection to it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flow_core::{BoxError, Error, ErrorKind, Fallible, Result, did_you_mean};
use flow_net::{Backoff, Task};
use postgres_protocol::escape::escape_literal;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::{Client, Config};

use crate::error::{PostgresError, class_of, reason_of};
use crate::tls::{MODES, Mode, Tls};

/// How long a server that does not answer is waited for in one call: if it has never answered, and if it has.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);
/// A request that takes longer, as behind a lock, is given up and made again.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// What the text of values depends on. It is set in each transaction, since a pooler may give each another session.
const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL bytea_output = 'hex'; \
                        SET LOCAL extra_float_digits = 3";

/// Those of libpq that the client reads itself.
const OF_CLIENT: [&str; 9] = [
    "user",
    "password",
    "dbname",
    "host",
    "port",
    "options",
    "application_name",
    "connect_timeout",
    "channel_binding",
];
const OWN: [&str; 7] =
    ["ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "currentSchema", "target_session_attrs"];
/// Those of Java's driver that only tune it.
const PASSED_OVER: [&str; 10] = [
    "ApplicationName",
    "connectTimeout",
    "defaultRowFetchSize",
    "loginTimeout",
    "prepareThreshold",
    "reWriteBatchedInserts",
    "socketTimeout",
    "stringtype",
    "targetServerType",
    "tcpKeepAlive",
];

/// A database, and how to log in to it.
#[derive(Clone)]
#[must_use]
pub struct Database {
    config: Config,
    tls: Tls,
    search_path: Option<String>,
    /// Once it has, its address and its login are right, and any failure to connect is an outage.
    has_answered: Arc<AtomicBool>,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Database({})", self.name())
    }
}

fn host_name(host: &Host) -> String {
    match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    }
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

impl Database {
    /// Reads `postgresql://USER:PASSWORD@HOST:PORT/DATABASE?PARAMETERS`, with or without `jdbc:` before it.
    ///
    /// A server on another machine must show a trusted certificate for its name, unless `sslmode` says otherwise.
    pub fn new(url: &str) -> Result<Self> {
        let wrong = |reason: &dyn ToString| PostgresError::Url { reason: reason.to_string() };
        let url = url.trim().trim_start_matches("jdbc:");
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        if !address.starts_with("postgresql://") && !address.starts_with("postgres://") {
            return Err(wrong(&"PostgreSQL is the only database that Flow has").into());
        }
        // Otherwise a part of the password would pass for a host or a parameter, and show in an error.
        if address.matches('@').count() > 1 || address.parse::<Config>().is_err() {
            return Err(wrong(&"in a password, write `@` as %40 and `?` as %3F").into());
        }
        let mut own = std::collections::BTreeMap::new();
        let mut for_client = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| wrong(&"a parameter has no value"))?;
            if OF_CLIENT.contains(&name) {
                for_client.push(pair.replace('@', "%40"));
            } else if OWN.contains(&name) {
                own.insert(
                    name,
                    percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned(),
                );
            } else if !PASSED_OVER.contains(&name) {
                let hint = did_you_mean(name, OF_CLIENT.iter().chain(&OWN));
                return Err(PostgresError::Parameter { name: name.to_owned(), hint }.into());
            }
        }
        let mut config: Config = format!("{address}?{}", for_client.join("&"))
            .parse()
            .map_err(|error| wrong(&reason_of(&error)))?;
        if config.get_hosts().is_empty() {
            return Err(wrong(&"it has no host").into());
        }
        if config.get_hosts().len() > 1
            || own.get("target_session_attrs").is_some_and(|wanted| wanted != "any")
        {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(FIRST_PATIENCE));
        config
            .keepalives_idle(Duration::from_secs(15))
            .keepalives_interval(Duration::from_secs(5))
            .keepalives_retries(3);

        let is_local = config.get_hosts().iter().all(is_this_machine);
        let mode = match own.get("sslmode") {
            Some(name) => {
                let known = MODES.iter().find(|(known, _)| known == name);
                known
                    .ok_or_else(|| {
                        wrong(&format!(
                            "`sslmode` is unknown; {}",
                            did_you_mean(name, MODES.map(|(known, _)| known))
                        ))
                    })?
                    .1
            }
            None if is_local
                && own.get("ssl").is_none_or(|ssl| ssl == "false")
                && !own.contains_key("sslrootcert") =>
            {
                Mode::Prefer
            }
            None => Mode::VerifyFull,
        };
        let mut file = |name| own.remove(name).filter(|path| path != "system").map(Into::into);
        let tls = Tls { mode, ca: file("sslrootcert"), certificate: file("sslcert"), key: file("sslkey") };
        Ok(Self { config, tls, search_path: own.remove("currentSchema"), has_answered: Arc::default() })
    }

    /// Logs in as `user`.
    pub fn user(mut self, user: &str) -> Self {
        self.config.user(user);
        self
    }

    /// Logs in with `password`.
    pub fn password(mut self, password: &str) -> Self {
        self.config.password(password);
        self
    }

    /// Starts the relative paths of certificates at `base`.
    pub(crate) fn relative_to(mut self, base: &Path) -> Self {
        let Tls { ca, certificate, key, .. } = &mut self.tls;
        [ca, certificate, key].into_iter().flatten().for_each(|path| *path = base.join(&*path));
        self
    }

    pub(crate) fn name(&self) -> String {
        let host = self.config.get_hosts().first().map(host_name).unwrap_or_default();
        format!(
            "{host}:{}/{}",
            self.config.get_ports().first().unwrap_or(&5432),
            self.config.get_dbname().unwrap_or_default()
        )
    }

    /// `name` is what the server shows for the connection, unless the address has one and `is_needed` is false.
    pub(crate) async fn connect(&self, name: &str, is_needed: bool) -> Fallible<Session> {
        let mut config = self.config.clone();
        config.ssl_mode(self.tls.ssl_mode());
        if is_needed || config.get_application_name().is_none() {
            config.application_name(name);
        }
        let mut backoff = Backoff::default();
        loop {
            let connector = self.tls.connector().map_err(PostgresError::boxed)?;
            let error = match tokio::time::timeout(PATIENCE, config.connect(connector)).await {
                Ok(Ok((client, connection))) => {
                    self.has_answered.store(true, Relaxed);
                    // Its failure shows in the next request.
                    let driver = flow_net::spawn(async move { drop(connection.await) });
                    return Ok(Session {
                        client,
                        server: self.name(),
                        search_path: self.search_path.clone(),
                        _driver: driver,
                    });
                }
                Ok(Err(error)) => Some(error),
                Err(_) => None,
            };
            let reason = error.as_ref().map_or_else(|| "it does not answer".to_owned(), reason_of);
            let advice = match error.as_ref().and_then(class_of) {
                Some("28") => "; check the user, the password and pg_hba.conf",
                Some("3D") => "; check the database's name",
                None if reason.contains("TLS") && !reason.contains("EOF") && !reason.contains("reset") => {
                    "; give the address `sslrootcert=FILE` to trust its certificate, or `sslmode=disable` to do without TLS"
                }
                None if reason.contains("invalid configuration") => "; check the user and the password",
                _ => "",
            };
            let has_answered = self.has_answered.load(Relaxed);
            let failure = PostgresError::Connect { server: self.name(), reason, advice };
            if !advice.is_empty() && !has_answered {
                return Err(Error::invalid(failure).into());
            }
            if error.is_none() || backoff.waited() >= if has_answered { PATIENCE } else { FIRST_PATIENCE } {
                return Err(failure.boxed());
            }
            if backoff.is_worth_logging() {
                tracing::warn!("waiting for PostgreSQL: {failure}");
            }
            tokio::time::sleep(backoff.next_pause().min(Duration::from_secs(1))).await;
        }
    }

    /// Runs a check of a job's start, and again if the server has gone away in the middle of it.
    pub(crate) fn check<T>(&self, attempt: impl AsyncFn() -> Fallible<T>) -> Fallible<T> {
        flow_net::wait(async {
            let mut backoff = Backoff::default();
            loop {
                match attempt().await {
                    Err(error) if backoff.waited() < FIRST_PATIENCE && is_interrupted(&error) => {
                        self.wait_out(error, &mut backoff).await?
                    }
                    outcome => return outcome,
                }
            }
        })
    }

    /// Pauses before another try if `error` may pass, and otherwise gives it back.
    pub(crate) async fn wait_out(&self, error: BoxError, backoff: &mut Backoff) -> Fallible {
        let may_pass =
            error.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::Unavailable);
        if !may_pass || !self.has_answered.load(Relaxed) {
            return Err(error);
        }
        if backoff.is_worth_logging() {
            tracing::warn!("will try again; nothing is lost: {error}");
        }
        tokio::time::sleep(backoff.next_pause()).await;
        Ok(())
    }
}

/// Connecting has a patience of its own, so only a failed request is worth another try.
fn is_interrupted(error: &BoxError) -> bool {
    let cause = error.downcast_ref::<Error>().and_then(|error| error.cause().downcast_ref());
    matches!(cause, Some(PostgresError::Request { .. }))
}

/// Dropping it closes the connection, which rolls back any transaction.
pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) server: String,
    search_path: Option<String>,
    _driver: Task<()>,
}

impl Session {
    /// Starts a transaction, and runs the statements `more` in it.
    pub(crate) async fn begin(&self, more: &str) -> Result<(), tokio_postgres::Error> {
        let path = self
            .search_path
            .as_deref()
            .map(|path| format!("SELECT set_config('search_path', {}, true)", escape_literal(path)));
        let start =
            format!("BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS}; {}; {more}", path.unwrap_or_default());
        self.client.batch_execute(&start).await
    }

    pub(crate) async fn commit(&self) -> Result<(), tokio_postgres::Error> {
        self.client.batch_execute("COMMIT").await
    }

    pub(crate) fn failed(&self, action: &'static str) -> impl Fn(tokio_postgres::Error) -> BoxError {
        move |error| {
            // Connections, read-only standbys, deadlocks, resources, locks, shutdowns and the server's own disk.
            let may_pass = class_of(&error)
                .is_none_or(|class| ["08", "25", "40", "53", "55", "57", "58"].contains(&class));
            PostgresError::Request {
                action,
                server: self.server.clone(),
                reason: reason_of(&error),
                may_pass,
            }
            .boxed()
        }
    }

    pub(crate) async fn in_time<T>(
        &self,
        action: &'static str,
        work: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        let mut work = std::pin::pin!(work);
        if let Ok(outcome) = tokio::time::timeout(FIRST_PATIENCE, &mut work).await {
            return outcome;
        }
        tracing::warn!("still waiting to {action} at {}; is the table locked?", self.server);
        tokio::time::timeout(TIME_LIMIT - FIRST_PATIENCE, work).await.unwrap_or_else(|_| {
            let reason = "no answer has come in a minute; is the table locked?".to_owned();
            Err(PostgresError::Request { action, server: self.server.clone(), reason, may_pass: true }
                .boxed())
        })
    }
}

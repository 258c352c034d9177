//! `flow meta serve`: one long-lived connector behind JSON lines. `docs/connid.md` has the protocol.
//!
//! The two sides take turns, so neither needs a queue. The process ends when its input does, which is how it never outlives
//! the one that started it.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use flow_core::{Error, ErrorKind, Fallible, Result};
use flow_meta_connector::{
    Configuration, ConnectorError, ConnectorErrorKind, Filter, MetaConnector, Page, ScriptContext, SyncToken,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::console::print_json;

const PROTOCOL: u32 = 1;
const LONGEST_LINE: u64 = 16 << 20;
/// How long an operation may go on once the input has ended. One that reads a whole topic would take far longer.
const LAST_MOMENTS: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "camelCase", deny_unknown_fields)]
enum Request {
    /// The configuration comes this way because it has secrets, which a command line or a file would show.
    Configure {
        protocol: u32,
        configuration: Json,
    },
    Test,
    Schema,
    /// With `equal`, only the identities that have those attributes' values.
    List {
        #[serde(default)]
        equal: serde_json::Map<String, Json>,
        after: Option<String>,
    },
    Sync {
        token: Option<String>,
    },
    LatestToken,
    Script {
        language: String,
        text: String,
    },
}

#[derive(Debug, thiserror::Error)]
enum ServeError {
    #[error("the request cannot be read: {0}")]
    Request(serde_json::Error),
    #[error("the configuration cannot be read: {0}")]
    Configuration(serde_json::Error),
    #[error(
        "this `flow` speaks protocol {PROTOCOL}, and its caller {theirs}; use a bundle and a `flow` of one release"
    )]
    Protocol { theirs: u32 },
    #[error("the first request must be `configure`")]
    NotConfigured,
    #[error("a line of input is longer than {LONGEST_LINE} bytes")]
    LongLine,
    #[error("an item must be answered with `true` or `false`")]
    NoAnswer,
    #[error(transparent)]
    Connector(#[from] ConnectorError),
}

struct Server {
    lines: Receiver<Result<Vec<u8>>>,
    connector: Option<MetaConnector>,
}

pub(super) fn serve() -> Result<()> {
    let mut server = Server { lines: read_lines(), connector: None };
    while let Ok(line) = server.lines.recv() {
        print_json(&match server.answer(&line?) {
            Ok(result) => json!({ "result": result }),
            Err(error) => {
                let kind = if let ServeError::Connector(error) = &error {
                    error.kind()
                } else {
                    ConnectorErrorKind::Configuration
                };
                json!({ "error": { "kind": kind, "message": error.to_string() } })
            }
        })?;
    }
    Ok(())
}

/// A thread of its own sees the input end even while an operation waits for Kafka.
fn read_lines() -> Receiver<Result<Vec<u8>>> {
    let (sender, lines) = sync_channel(1);
    std::thread::spawn(move || {
        while let Some(line) = read_line().transpose() {
            let has_failed = line.is_err();
            if sender.send(line).is_err() || has_failed {
                break;
            }
        }
        drop(sender);
        std::thread::sleep(LAST_MOMENTS);
        // Other threads are still at work, and must not see the process's libraries being torn down.
        signal_hook::low_level::exit(1);
    });
    lines
}

fn read_line() -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let read = io::stdin().lock().take(LONGEST_LINE + 1).read_until(b'\n', &mut line);
    match read.map_err(|error| Error::new(ErrorKind::Unavailable, error))? as u64 {
        0 => Ok(None),
        1..=LONGEST_LINE => Ok(Some(line)),
        _ => Err(Error::invalid(ServeError::LongLine)),
    }
}

impl Server {
    fn answer(&mut self, line: &[u8]) -> Result<Json, ServeError> {
        Ok(match serde_json::from_slice(line).map_err(ServeError::Request)? {
            Request::Configure { protocol: PROTOCOL, configuration } => {
                let configuration =
                    Configuration::deserialize(configuration).map_err(ServeError::Configuration)?;
                self.connector = Some(MetaConnector::new(configuration)?);
                Json::Null
            }
            Request::Configure { protocol, .. } => return Err(ServeError::Protocol { theirs: protocol }),
            Request::Test => json!(self.connector()?.test()?),
            Request::Schema => json!(self.connector()?.schema()),
            Request::List { equal, after } => {
                let filter = Filter::and(
                    equal.into_iter().map(|(attribute, value)| Filter::equal_to(&attribute, value)),
                );
                let page = after.into_iter().fold(Page::all(), Page::after);
                self.connector()?.list(Some(&filter), &page, |object| self.offer(&object))?;
                Json::Null
            }
            Request::Sync { token } => self.sync(token.as_deref().map(SyncToken::from))?,
            Request::LatestToken => json!({ "token": self.connector()?.latest_sync_token()?.to_string() }),
            Request::Script { language, text } => {
                json!(self.connector()?.run_script_on_resource(&ScriptContext::new(language, text))?)
            }
        })
    }

    fn connector(&self) -> Result<&MetaConnector, ServeError> {
        self.connector.as_ref().ok_or(ServeError::NotConfigured)
    }

    /// A manager asks once an interval and expects all changes, so this reads on past `consumerMaxRecords`.
    fn sync(&self, mut token: Option<SyncToken>) -> Result<Json, ServeError> {
        loop {
            let mut is_wanted = true;
            let last = self
                .connector()?
                .sync(token.as_ref(), |delta| self.offer(&delta).inspect(|&accepted| is_wanted = accepted))?;
            if !is_wanted || !last.has_more() || token.as_ref() == Some(&last) {
                return Ok(json!({ "token": last.to_string(), "more": last.has_more() }));
            }
            token = Some(last);
        }
    }

    /// Says whether the caller has accepted `item`.
    fn offer(&self, item: &impl Serialize) -> Fallible<bool> {
        #[derive(Serialize)]
        struct Offer<T> {
            item: T,
        }
        print_json(&Offer { item })?;
        let answer = self.lines.recv().map_err(|_| ServeError::NoAnswer)??;
        Ok(serde_json::from_slice(&answer).map_err(|_| ServeError::NoAnswer)?)
    }
}

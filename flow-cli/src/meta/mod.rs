//! `flow meta`.

mod serve;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use flow_core::{Error, ErrorKind, Result};
use flow_meta_connector::{
    Configuration, ConnectorError, ConnectorErrorKind, Filter, MetaConnector, Page, SCRIPT_LANGUAGE,
    SCRIPT_SCHEMA, ScriptContext, SyncToken,
};
use flow_spec::Document;
use serde_json::json;

use crate::console::{is_closed_pipe, print_json, tell};

#[derive(Subcommand)]
pub(crate) enum Meta {
    /// Check that the topic can be reached, without reading or changing anything
    Test {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
    },
    /// Print the next records as objects, one JSON line each
    Query {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
        /// Read only this partition; may be repeated
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
        partition: Vec<i32>,
        /// Print only the latest version of this identity in the whole topic, and nothing if it is deleted
        #[arg(long, conflicts_with = "partition")]
        uid: Option<String>,
    },
    /// Print the latest version of every identity that exists, in the order of their UIDs
    List {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
        /// Print so many at most, and then a line whose `next` is the next page's --after, or null
        #[arg(long, value_name = "N")]
        page_size: Option<NonZero<usize>>,
        /// Start after this UID
        #[arg(long, value_name = "UID")]
        after: Option<String>,
    },
    /// Print the next changes, each with the token to go on from; the last line has a token, and whether there is more
    Sync {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
        /// Where to go on from [default: the group's offsets]
        #[arg(long)]
        token: Option<String>,
    },
    /// Print the token that is past all present records
    LatestToken {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
    },
    /// Answer JSON lines on standard input until it ends, as the ConnId bundle needs
    Serve,
    /// Run a script, and print what each command did
    Script {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
        /// The script; - for standard input
        script_file: PathBuf,
        /// The script's language
        #[arg(long, value_name = "L", default_value = SCRIPT_LANGUAGE)]
        language: String,
    },
    /// Print the attributes that objects have
    Schema {
        /// The connector's configuration (.yaml or .json)
        config: PathBuf,
    },
    /// Print KafkaExecutor.json, the JSON Schema of scripts
    ScriptSchema,
}

#[derive(Debug, thiserror::Error)]
enum MetaError {
    #[error("cannot read the script {}: {source}", path.display())]
    Script { path: PathBuf, source: std::io::Error },
    #[error("{}: {source}", path.display())]
    Configuration { path: PathBuf, source: ConnectorError },
}

pub(crate) fn meta(command: &Meta) -> Result<()> {
    // A line is out before its offset is committed.
    let handle = |line: Result<()>| match line {
        Err(error) if !is_closed_pipe(&error) => Err(error.into_cause()),
        line => Ok(line.is_ok()),
    };
    match command {
        Meta::Test { config } => connector(config)?
            .test()
            .map(|()| tell("ok: the topic and its partitions can be reached"))
            .map_err(failed),
        Meta::Query { config, uid: Some(uid), .. } => {
            connector(config)?.lookup(uid).map_err(failed)?.iter().try_for_each(print_json)
        }
        Meta::Query { config, partition, uid: None } => {
            let (connector, filter) =
                (connector(config)?, Filter::or(partition.iter().copied().map(Filter::partition)));
            let filter = Some(&filter).filter(|_| !partition.is_empty());
            connector
                .execute_query(connector.object_class(), filter, |object| handle(print_json(&object)))
                .map_err(failed)
        }
        Meta::List { config, page_size, after } => {
            let page = page_size.map_or_else(Page::all, |size| Page::of_size(size.get()));
            let page = after.iter().fold(page, Page::after);
            let next =
                connector(config)?.list(None, &page, |object| handle(print_json(&object))).map_err(failed)?;
            page_size.map_or(Ok(()), |_| print_json(&json!({ "next": next.as_ref().and_then(Page::cookie) })))
        }
        Meta::Sync { config, token } => {
            let token = token.as_deref().map(SyncToken::from);
            let last = connector(config)?
                .sync(token.as_ref(), |delta| handle(print_json(&delta)))
                .map_err(failed)?;
            print_json(&json!({ "token": last.to_string(), "more": last.has_more() }))
        }
        Meta::LatestToken { config } => print_json(
            &json!({ "token": connector(config)?.latest_sync_token().map_err(failed)?.to_string() }),
        ),
        Meta::Serve => serve::serve(),
        Meta::Script { config, script_file, language } => {
            let connector = connector(config)?;
            let text = if script_file == Path::new("-") {
                std::io::read_to_string(std::io::stdin())
            } else {
                std::fs::read_to_string(script_file)
            };
            let text = text
                .map_err(|source| Error::invalid(MetaError::Script { path: script_file.clone(), source }))?;
            print_json(
                &connector.run_script_on_resource(&ScriptContext::new(language, text)).map_err(failed)?,
            )
        }
        Meta::Schema { config } => print_json(&connector(config)?.schema()),
        Meta::ScriptSchema => crate::console::print(SCRIPT_SCHEMA.trim_end()),
    }
}

fn connector(path: &Path) -> Result<MetaConnector> {
    let configuration =
        Document::load(path)?.read::<Configuration>()?.relative_to(path.parent().unwrap_or(Path::new("")));
    MetaConnector::new(configuration)
        .map_err(|source| Error::invalid(MetaError::Configuration { path: path.to_owned(), source }))
}

fn failed(error: ConnectorError) -> Error {
    Error::new(
        if error.kind() == ConnectorErrorKind::Configuration {
            ErrorKind::Invalid
        } else {
            ErrorKind::Unavailable
        },
        error,
    )
}

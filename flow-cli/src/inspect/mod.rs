//! `flow inspect`.

mod keys;
mod overview;

use std::path::PathBuf;

use clap::Args;
use flow_core::Result;
use flow_runtime::Location;
use flow_runtime::engine::Inspector;

use crate::console::print_json;

#[derive(Args)]
pub(crate) struct Inspect {
    /// The job's checkpoints, or a savepoint: a folder or s3://BUCKET/PREFIX
    #[arg(value_name = "URL")]
    checkpoints: String,
    /// Print this computation's state and timers, a JSON line for each key
    #[arg(long, value_name = "NAME", visible_alias = "step")]
    computation: Option<String>,
    /// Only this key: its value, once for each of its columns, or as it was printed
    #[arg(long, value_name = "VALUE", requires = "computation", allow_hyphen_values = true)]
    key: Vec<String>,
    /// Only this state. An external state is printed as rows
    #[arg(long, value_name = "NAME", requires = "computation")]
    state: Option<String>,
    /// Read this checkpoint [default: the newest]
    #[arg(long, value_name = "N")]
    checkpoint: Option<u64>,
    /// Print the overview as JSON
    #[arg(long)]
    json: bool,
    /// Where copies of the state go while it is read [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub(crate) async fn inspect(arguments: &Inspect) -> Result<()> {
    let inspector = Inspector::open(&Location::parse(&arguments.checkpoints)?, arguments.checkpoint).await?;
    match &arguments.computation {
        Some(computation) => keys::print_keys(&inspector, computation, arguments).await,
        None if arguments.json => print_json(&inspector.overview().await?),
        None => overview::print_overview(&inspector.overview().await?),
    }
}

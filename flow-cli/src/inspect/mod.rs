//! `flow inspect`.

mod arguments;
mod keys;
mod overview;
mod running;

use flow_core::{Error, Result};
use flow_runtime::Location;
use flow_runtime::engine::Inspector;

pub(crate) use arguments::Inspect;

use crate::console::print_json;
use crate::live::Client;

#[derive(Debug, thiserror::Error)]
enum WrongPlace {
    #[error(
        "checkpoints hold no late or bad rows; give the address of the job, which must run with `--live`"
    )]
    NeedsJob,
    #[error(
        "a running job has only its present state; for `--checkpoint`, give the place of its checkpoints"
    )]
    NeedsCheckpoints,
}

pub(crate) async fn inspect(arguments: &Inspect) -> Result<()> {
    match Client::is_address(&arguments.place) {
        true if arguments.checkpoint.is_some() => return Err(Error::invalid(WrongPlace::NeedsCheckpoints)),
        true => return running::inspect(arguments).await,
        false if arguments.late || arguments.bad => return Err(Error::invalid(WrongPlace::NeedsJob)),
        false => {}
    }
    let inspector = Inspector::open(&Location::parse(&arguments.place)?, arguments.checkpoint).await?;
    match &arguments.computation {
        Some(computation) => keys::print_keys(&inspector, computation, arguments).await,
        None if arguments.json => print_json(&inspector.overview().await?),
        None => overview::print_overview(&inspector.overview().await?),
    }
}

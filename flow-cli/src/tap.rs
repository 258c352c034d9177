//! `flow tap`.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use flow_core::{ErrorKind, Result};

use crate::console::{print_json, tell};
use crate::live::{Client, Gathered, Question, TapRequest, Tapped, Token};

/// With the size of a sample, this bounds what a tap costs the job.
const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Tap {
    /// The address of a job that runs with --live: http://HOST:PORT
    address: String,
    /// A source, a computation, a sink, or another output such as STEP.late. `flow inspect ADDRESS` lists them
    stream: String,
    /// Only the rows for which this holds, as in "cents > 5000"
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// End after so many rows [default: go on until interrupted]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// The file that has the job's token [default: the variable FLOW_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub(crate) async fn tap(arguments: &Tap) -> Result<()> {
    let Tap { address, stream, condition, limit, token_file } = arguments;
    let client = Client::new(address, Token::new(token_file.as_deref())?)?;
    // The standard library seeds its hashers from the operating system.
    let id = RandomState::new().hash_one(std::process::id());
    let question = Question::Tap(TapRequest { id, stream: stream.clone(), condition: condition.clone() });
    let mut answer: Gathered<Tapped> = client.ask(&question).await?;
    tell(format_args!("tapping `{stream}`; its rows are not committed yet"));
    let (mut left, mut has_told_of_gaps, mut faults) = (limit.unwrap_or(usize::MAX), false, Vec::new());
    loop {
        answer.faults.iter().filter(|fault| !faults.contains(*fault)).for_each(|fault| {
            tell(format_args!("rows may be missed, and it tries again: {fault}"));
        });
        faults = answer.faults;
        for Tapped { rows, has_gaps } in answer.items {
            rows.iter().take(left).try_for_each(print_json)?;
            left = left.saturating_sub(rows.len());
            if has_gaps && left > 0 && !std::mem::replace(&mut has_told_of_gaps, true) {
                tell("more rows pass than are shown; `--where` picks among all of them");
            }
        }
        if left == 0 {
            return Ok(());
        }
        tokio::time::sleep(ASK_EVERY).await;
        answer = match client.ask(&question).await {
            // A job is tapped to see what goes wrong, so the tap outlasts its restart.
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Gathered { items: Vec::new(), faults: vec![error.to_string()] }
            }
            answer => answer?,
        };
    }
}

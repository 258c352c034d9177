//! The command line of `flow inspect`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct Inspect {
    /// The job's checkpoints, or a savepoint: a folder or s3://BUCKET/PREFIX. Or a job that runs with --live: http://HOST:PORT
    #[arg(value_name = "URL")]
    pub(super) place: String,
    /// Print this computation's state and timers, a JSON line for each key
    #[arg(long, value_name = "NAME")]
    pub(super) computation: Option<String>,
    /// Only this key: its value, once for each of its columns, or as it was printed
    #[arg(long, value_name = "VALUE", requires = "computation", allow_hyphen_values = true)]
    pub(super) key: Vec<String>,
    /// Only this state. An external state is printed as rows
    #[arg(long, value_name = "NAME", requires = "computation")]
    pub(super) state: Option<String>,
    /// Read this checkpoint [default: the newest]
    #[arg(long, value_name = "N")]
    pub(super) checkpoint: Option<u64>,
    /// Print the overview as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Where copies of the state go while it is read [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(super) state_dir: Option<PathBuf>,
    /// Of a running job: print the latest late rows of each step, or of --computation
    #[arg(long, conflicts_with_all = ["key", "state"])]
    pub(super) late: bool,
    /// Of a running job: the same for bad rows
    #[arg(long, conflicts_with_all = ["key", "state"])]
    pub(super) bad: bool,
    /// Of a running job: the file that has its token [default: the variable FLOW_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub(super) token_file: Option<PathBuf>,
}

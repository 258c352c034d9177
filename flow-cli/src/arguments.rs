//! The command line.

use std::num::NonZero;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use flow_core::{ReadFrom, Span};
use flow_spec::engine::Size;

use crate::console::LogFormat;

/// Exactly-once stream processing from a SQL script or a pipeline document.
#[derive(Parser)]
#[command(
    name = "flow",
    version,
    after_help = "Exit status: 0 done or stopped cleanly, 1 failed while running, 2 wrong script, document or arguments."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

// It has no doc comment, so that the help starts with that of the user's own flags.
#[derive(Parser)]
#[command(
    name = "job",
    after_help = "Exit status: 0 done or stopped cleanly, 1 failed while running, 2 wrong pipeline or arguments."
)]
pub(crate) struct JobArguments<A: Args> {
    #[command(flatten)]
    pub(crate) own: A,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
    /// Only say what a run would keep, drop or refuse. It is safe beside the running job
    #[arg(long)]
    pub(crate) dry_run: bool,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

/// Runs this job. The same command resumes after a crash or a stop
#[derive(Args)]
pub(crate) struct NoArguments {}

#[derive(Args)]
pub(crate) struct Logging {
    /// Also log each checkpoint
    #[arg(short, long, global = true)]
    pub(crate) verbose: bool,
    /// How to write all that goes to standard error
    #[arg(long, global = true, value_enum, value_name = "FORMAT", default_value_t = LogFormat::Text)]
    pub(crate) log_format: LogFormat,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a script or a document. The same command resumes after a crash or a stop
    Run(RunArguments),
    /// Check a script or a document and print each stream's schema; with --checkpoints, say what a run would keep or refuse
    Check(Check),
    /// Print a job's steps as a Mermaid flowchart
    Graph {
        /// A SQL script (.sql) or a pipeline document (.yaml, .json or .yson)
        job: PathBuf,
    },
    /// Print a job's plan, and mark the state that grows without bound
    Explain {
        /// A SQL script (.sql) or a pipeline document (.yaml, .json or .yson)
        job: PathBuf,
    },
    /// Print a file, a folder, a topic or a table as JSON lines, with no definition
    Cat(crate::browse::Cat),
    /// Write a script that reads a file, a folder, a topic or a table, so that no column has to be typed
    Init(crate::browse::Init),
    /// Try SQL in a shell, or run statements for a pipe
    Sql(Sql),
    /// Run test cases: a script or a document, given rows, expected rows
    Test(Test),
    /// Show a job's checkpoints and state, or ask the running job for a key and for its late and bad rows
    Inspect(crate::inspect::Inspect),
    /// Print a sample of the rows that pass any stream of a running job
    Tap(crate::tap::Tap),
    /// Serve an identity manager from Kafka: the Meta connector
    #[cfg(feature = "kafka")]
    #[command(subcommand)]
    Meta(crate::meta::Meta),
    /// Save a job's state to a place where it stays until you delete it, and from which it can start at any size
    Savepoint(SavepointArguments),
    /// Print the JSON Schema of pipeline documents, for editors
    Schema,
    /// Print a shell's completions for this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages of the release archive into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum State {
    Rocksdb,
    Memory,
}

#[derive(Args)]
pub(crate) struct RunArguments {
    /// A SQL script (.sql) or a pipeline document (.yaml, .json or .yson)
    pub(crate) job: PathBuf,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

// What `flow run` and a job in Rust have in common. Clap would show a doc comment here as the command's own.
#[derive(Args)]
pub(crate) struct RunFlags {
    /// Worker threads; may differ from run to run [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) workers: Option<NonZero<u16>>,
    /// Where state goes that is not in the cache
    #[arg(long, value_enum, default_value_t = State::Rocksdb)]
    pub(crate) state: State,
    /// Where the scratch folder for RocksDB goes [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,
    /// One budget for state caches, RocksDB, timers and queues
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = memory)]
    pub(crate) memory: Size,
    /// A folder or s3://BUCKET/PREFIX [default: .flow/NAME beside the document, or else in the current folder]
    #[arg(long, value_name = "URL")]
    pub(crate) checkpoints: Option<String>,
    /// How often to take a checkpoint and commit output
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = positive)]
    pub(crate) checkpoint_every: Span,
    /// When to give up on a checkpoint and try another
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive)]
    pub(crate) checkpoint_time_limit: Span,
    /// How many of the newest manifests to keep; each checkpoint, start and stop writes one
    #[arg(long, value_name = "N", default_value = "2")]
    pub(crate) keep_checkpoints: NonZero<usize>,
    /// Serve /metrics, /healthz and a status page there, with no login
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) http: Option<String>,
    /// With --http: let `flow inspect` and `flow tap` read state and rows, if they have the token
    #[arg(long, requires = "http")]
    pub(crate) live: bool,
    /// With --live: the file that has the token; it may be replaced while the job runs [default: the variable FLOW_TOKEN]
    #[arg(long, value_name = "FILE", requires = "live")]
    pub(crate) token_file: Option<PathBuf>,
    /// With --live and --slots: where the other processes reach this one [default: that of --http, or the host's name]
    #[arg(long, value_name = "HOST:PORT", requires = "live", requires = "slots")]
    pub(crate) advertise: Option<String>,
    #[command(flatten)]
    pub(crate) start: Start,
    /// Share the job, in so many parts, with every process that runs this command; needs Kafka
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) slots: Option<u16>,
    /// With --slots: the Kafka brokers that connect them [default: those of the first source or sink that has any]
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "BROKERS", requires = "slots")]
    pub(crate) slots_through: Option<String>,
    /// With --slots-through: a property of librdkafka's, such as security.protocol=SSL
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "NAME=VALUE", requires = "slots_through")]
    pub(crate) slots_property: Vec<String>,
    /// With --slots: raise it to replace the pipeline on all processes
    #[arg(long, value_name = "N", default_value_t = 1, requires = "slots")]
    pub(crate) revision: u32,
}

// What a run goes on from.
#[derive(Args)]
pub(crate) struct Start {
    /// Start over in place of resuming; refuses to mix with a sink folder's earlier output
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Start from a savepoint, and after that resume as usual
    #[arg(long, value_name = "URL")]
    pub(crate) from_savepoint: Option<String>,
    /// Lose what is stored for a step, or for one of its states, if it has changed or is gone
    #[arg(long, value_name = "STEP[/STATE]")]
    pub(crate) drop_state: Vec<String>,
    /// Read a source again, once: from `start`, from a time, or from PARTITION@OFFSET,... Sinks get those rows again
    #[arg(long, value_name = "SOURCE=PLACE", value_parser = read_from)]
    pub(crate) read_from: Vec<(String, ReadFrom)>,
    /// Let a watermark start again that a row from the far future has set
    #[arg(long)]
    pub(crate) reset_watermarks: bool,
}

#[derive(Args)]
#[command(mut_group("Start", |group| group.requires("checkpoints")))]
pub(crate) struct Check {
    /// A SQL script (.sql), a pipeline document (.yaml, .json or .yson), or a YTsaurus Flow spec
    pub(crate) job: PathBuf,
    /// Try the rules in this file against the document: JSON lines, or a list in YAML or JSON, each with `id` and `rule`
    #[arg(long, value_name = "FILE", conflicts_with = "checkpoints")]
    pub(crate) rules: Option<PathBuf>,
    /// With --rules: the computation that they are for [default: each that has `rules`]
    #[arg(long, value_name = "NAME", requires = "rules")]
    pub(crate) computation: Option<String>,
    /// Try it against a job's checkpoints, its sources and its sinks. It is safe beside the running job
    #[arg(long, value_name = "URL")]
    pub(crate) checkpoints: Option<String>,
    #[command(flatten)]
    pub(crate) start: Start,
}

#[derive(Args)]
pub(crate) struct SavepointArguments {
    /// The job's checkpoints: a folder or s3://BUCKET/PREFIX
    pub(crate) checkpoints: String,
    /// An empty folder or S3 prefix
    pub(crate) to: String,
    /// Have every process of the running job end there, with all its output committed
    #[arg(long)]
    pub(crate) stop: bool,
    /// When to give up on a job that answers but does not get there
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive)]
    pub(crate) time_limit: Span,
}

#[derive(Args)]
pub(crate) struct Sql {
    /// Scripts to carry out first, such as one that defines tables
    pub(crate) files: Vec<PathBuf>,
    /// Carry out these statements and end. A SELECT prints JSON lines
    #[arg(short, long, value_name = "SQL")]
    pub(crate) execute: Vec<String>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) workers: Option<NonZero<u16>>,
}

#[derive(Args)]
pub(crate) struct Test {
    /// Files of cases (.yaml, .json, .jsonl or .yson)
    #[arg(required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// Run only the cases whose name has this in it
    #[arg(long, value_name = "TEXT")]
    pub(crate) only: Option<String>,
    /// Simulated workers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub(crate) workers: u8,
    /// Simulated crashes in each case, at most
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) crashes: u16,
    /// Decides the order of work and the moments of crashes
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
}

fn read_from(text: &str) -> flow_core::Fallible<(String, ReadFrom)> {
    let (source, place) = text.split_once('=').ok_or("name the source first, as in payments=start")?;
    Ok((source.to_owned(), place.parse()?))
}

fn positive(text: &str) -> flow_core::Fallible<Span> {
    Some(text.parse()?).filter(|span| *span > Span::ZERO).ok_or_else(|| "it must be more than zero".into())
}

fn memory(text: &str) -> flow_core::Fallible<Size> {
    Some(text.parse::<Size>()?)
        .filter(|size| size.bytes() >= 1 << 20)
        .ok_or_else(|| "give at least 1MiB, with a unit, as in 256MiB".into())
}

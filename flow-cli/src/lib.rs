//! The `flow` command. A job in Rust gets the command line of `flow run` from [`run()`].
//!
//! A binary with functions of its own, for documents to use, gets every subcommand from [`main`]:
//!
//! ```no_run
//! # use flow_core::*;
//! # struct Shout;
//! # impl Shout { fn new(_: &mut Setup<Self>) -> Fallible<Self> { Ok(Self) } }
//! # impl Computation for Shout {
//! #     type Key = (); type Input = String; type Output = String;
//! #     fn on_message(&mut self, text: String, ctx: &mut Context<Self>) -> Fallible { Ok(ctx.emit(text.to_uppercase())) }
//! # }
//! fn main() -> std::process::ExitCode {
//!     flow_cli::main(flow_cli::Registry::new().function("shout", Shout::new))
//! }
//! ```

mod arguments;
mod browse;
mod check;
mod connectors;
mod console;
mod fingerprint;
mod inspect;
mod job;
mod key_words;
mod live;
mod memory;
#[cfg(feature = "kafka")]
mod meta;
mod program;
mod run;
mod savepoint;
mod shell;
mod signals;
mod table;
mod tap;
mod test;
mod units;
mod watch;

use std::io::Write;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use flow_core::{Error, ErrorKind, Result};

pub use connectors::connectors;
pub use flow_spec::{Connection, Document, Function, Items, Registry};
pub use flow_sql::Script;
pub use job::{run, run_with};
pub use memory::on_budget;

use crate::console::print;
use arguments::{Arguments, Command};
use program::Program;

/// Runs the command line of this process, with `registry` on top of the built-in [`connectors`].
///
/// The status is 0 if it is done or was stopped cleanly, 1 if it failed while running, and 2 if the document or the
/// arguments are wrong.
pub fn main(registry: Registry) -> ExitCode {
    let arguments = Arguments::parse();
    crate::console::start_logging(arguments.logging.log_format, arguments.logging.verbose, None);
    let registry = connectors().merge(registry);
    let outcome = match arguments.command {
        Command::Run(run) => run::run_document(&run, &registry),
        Command::Check(check) => check::check(&check, &registry),
        Command::Graph { job } => {
            Program::load(&job).and_then(|job| print(job.compile(&registry)?.to_mermaid().trim_end()))
        }
        Command::Explain { job } => {
            Program::load(&job).and_then(|job| print(job.explain(&registry)?.trim_end()))
        }
        Command::Cat(arguments) => browse::cat(&arguments),
        Command::Init(arguments) => browse::init(&arguments),
        Command::Sql(arguments) => shell::shell(&arguments, &registry),
        Command::Inspect(arguments) => with_tokio(inspect::inspect(&arguments)),
        Command::Tap(arguments) => with_tokio(tap::tap(&arguments)),
        Command::Test(test) => test::test(&test, &registry),
        #[cfg(feature = "kafka")]
        Command::Meta(command) => meta::meta(&command),
        Command::Savepoint(arguments) => savepoint::savepoint(&arguments),
        Command::Schema => print(include_str!("../document.schema.json").trim_end()),
        Command::Completions { shell } => completions(shell),
        Command::Man { folder } => clap_mangen::generate_to(Arguments::command(), folder)
            .map_err(|error| Error::new(ErrorKind::Unavailable, error)),
    };
    crate::console::exit_with(outcome)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // A user's binary has a name of its own.
    let name = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_str()?.to_owned()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), name.as_deref().unwrap_or("flow"), &mut script);
    std::io::stdout().write_all(&script).map_err(|error| Error::new(ErrorKind::Unavailable, error))
}

fn with_tokio(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::new(ErrorKind::Unavailable, error))?.block_on(work)
}

//! The `flow` command. A binary with functions of its own gets every subcommand from [`main`]:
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
mod check;
mod connectors;
mod console;
#[cfg(feature = "kafka")]
mod meta;
mod run;
mod savepoint;
mod test;

use std::process::ExitCode;

use clap::Parser;
use flow_core::{Error, ErrorKind};

pub use connectors::connectors;
pub use flow_spec::Registry;

use arguments::{Arguments, Command};
use console::tell;

/// Runs the command line of this process, with `registry` on top of the built-in [`connectors`].
///
/// The status is 0 if it is done or was stopped cleanly, 1 if it failed while running, and 2 if the document or the
/// arguments are wrong.
pub fn main(registry: Registry) -> ExitCode {
    let arguments = Arguments::parse();
    console::start_logging(arguments.verbose);
    let registry = connectors().merge(registry);
    let outcome = match arguments.command {
        Command::Run(run) => run::run(&run, &registry),
        Command::Check { document } => check::check(&document, &registry),
        Command::Test(test) => test::test(&test, &registry),
        #[cfg(feature = "kafka")]
        Command::Meta(command) => meta::meta(&command),
        Command::Savepoint { checkpoints, to } => savepoint::savepoint(&checkpoints, &to),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            tell(format_args!("error: {error}"));
            ExitCode::from(if error.kind() == ErrorKind::Invalid { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whoever reads standard output has seen enough, as `head` does.
fn is_closed_pipe(error: &Error) -> bool {
    error
        .cause()
        .downcast_ref::<std::io::Error>()
        .is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}

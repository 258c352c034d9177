//! `flow sql`.

mod editor;
mod table;

use std::io::{IsTerminal, Read};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_file::StdoutSink;
use flow_core::engine::Locking;
use flow_core::{Error, ErrorKind, Result};
use flow_runtime::{Pipeline, RunOptions, Summary};
use flow_spec::Registry;
use flow_sql::engine::{Outcome, Session};
use signal_hook::consts::SIGINT;
use table::LiveTable;

use crate::arguments::Sql;
use crate::console::{print, tell, tell_error};
use crate::units::counted;

/// One byte more than a script may have, so that a longer one is refused and not cut.
const MOST_INPUT: u64 = (4 << 20) + 1;

struct Shell {
    session: Session,
    options: RunOptions,
    /// Set by Ctrl-C, which stops a query. None leaves that to end the process.
    interrupt: Option<Arc<AtomicBool>>,
}

fn unavailable(error: impl Into<flow_core::BoxError>) -> Error {
    Error::new(ErrorKind::Unavailable, error)
}

pub(crate) fn shell(arguments: &Sql, registry: &Registry) -> Result<()> {
    let options = arguments
        .workers
        .map(|workers| workers.get().into())
        .into_iter()
        .fold(RunOptions::without_checkpoints(), RunOptions::workers);
    let mut shell = Shell { session: Session::new(registry), options, interrupt: None };
    for file in &arguments.files {
        shell.session.enter_file(file)?;
        shell.carry_out()?;
    }
    let statements = match &arguments.execute {
        Some(statements) => statements.clone(),
        None if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() => return shell.converse(),
        None => std::io::read_to_string(std::io::stdin().take(MOST_INPUT)).map_err(Error::invalid)?,
    };
    shell.session.enter(&statements)?;
    shell.carry_out()
}

impl Shell {
    fn converse(mut self) -> Result<()> {
        let interrupt = self.interrupt.insert(Arc::default());
        signal_hook::flag::register(SIGINT, interrupt.clone()).map_err(unavailable)?;
        tell("End a statement with a semicolon. Tab completes, Ctrl-C stops a query, and Ctrl-D leaves.");
        let mut editor = editor::Editor::new().map_err(unavailable)?;
        while let Some(text) = editor.read(self.session.names()).map_err(unavailable)? {
            if let Err(error) = self.session.enter(&text).and_then(|()| self.carry_out()) {
                tell_error(&error);
            }
        }
        Ok(())
    }

    /// The statements that have been entered, up to the first that fails.
    fn carry_out(&mut self) -> Result<()> {
        while let Some(outcome) = self.session.next_outcome() {
            match outcome? {
                Outcome::Done => {}
                Outcome::Lines(lines) => lines.iter().try_for_each(print)?,
                Outcome::Job(pipeline) => {
                    let summary = self.run(pipeline, &|| ())?;
                    summary.written().into_iter().for_each(|(sink, rows)| {
                        tell(format_args!("wrote {} to `{sink}`", counted(rows, "row")))
                    });
                }
                Outcome::Query { pipeline, rows, .. } if self.interrupt.is_none() => {
                    rows.sink("select", StdoutSink::new());
                    self.run(pipeline, &|| ())?;
                }
                Outcome::Query { pipeline, schema, rows } => {
                    let table = Arc::new(Mutex::new(LiveTable::new(schema)));
                    rows.sink("select", table::Feed(table.clone()));
                    let outcome = self.run(pipeline, &|| table.locked().draw(false));
                    table.locked().draw(true);
                    outcome?;
                }
            }
        }
        Ok(())
    }

    /// Calls `tick` a few times a second until the job ends.
    fn run(&self, pipeline: Pipeline, tick: &(dyn Fn() + Sync)) -> Result<Summary> {
        let (job, interrupt) =
            (pipeline.start(self.options.clone())?, self.interrupt.clone().unwrap_or_default());
        let (stopper, (running, ended)) = (job.stopper(), std::sync::mpsc::channel::<()>());
        interrupt.store(false, SeqCst);
        let summary = std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended
                    .recv_timeout(Duration::from_millis(200))
                    .is_err_and(|error| error == std::sync::mpsc::RecvTimeoutError::Timeout)
                {
                    if interrupt.load(SeqCst) { stopper.stop() } else { tick() }
                }
            });
            let outcome = job.wait();
            drop(running);
            outcome
        })?;
        for (step, count) in summary.late().into_iter().chain(summary.bad()).filter(|(_, count)| *count > 0) {
            tell(format_args!(
                "warning: `{step}` has dropped {} as late or unreadable",
                counted(count, "row")
            ));
        }
        summary.warnings().iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        Ok(summary)
    }
}

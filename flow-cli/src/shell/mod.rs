//! `flow sql`.

mod editor;
mod table;

use std::io::IsTerminal;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_file::StdoutSink;
use flow_core::engine::Locking;
use flow_core::{Error, ErrorKind, Result, Row, Schema};
use flow_runtime::{Pipeline, RunOptions, Stream, Summary};
use flow_spec::Registry;
use flow_sql::engine::{Outcome, Session};
use signal_hook::consts::SIGINT;
use table::LiveTable;

use crate::arguments::Sql;
use crate::console::{print, tell, tell_error};
use crate::units::counted;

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
    match &arguments.execute[..] {
        [] if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() => return shell.converse(),
        [] => shell.session.enter_all_of(std::io::stdin())?,
        statements => shell.session.enter(&statements.join("\n;"))?,
    }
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
                    let summary = self.run(pipeline, &|| true)?;
                    summary.written().into_iter().for_each(|(sink, rows)| {
                        tell(format_args!("wrote {} to `{sink}`", counted(rows, "row")))
                    });
                }
                Outcome::Query { pipeline, schema, rows, limit } => {
                    self.query(pipeline, schema, &rows, limit)?
                }
            }
        }
        Ok(())
    }

    fn query(
        &self,
        pipeline: Pipeline,
        schema: Schema,
        rows: &Stream<Row>,
        limit: Option<u64>,
    ) -> Result<()> {
        let count = Arc::new(AtomicU64::new(0));
        let wants_more = || limit.is_none_or(|limit| count.load(SeqCst) < limit);
        let counter = count.clone();
        let rows = rows.inspect(move |_| _ = counter.fetch_add(1, SeqCst));
        if self.interrupt.is_none() {
            rows.sink("select", StdoutSink::new());
            return self.run(pipeline, &wants_more).map(drop);
        }
        let table = Arc::new(Mutex::new(LiveTable::new(schema)));
        rows.sink("select", table::Feed(table.clone()));
        let outcome = self.run(pipeline, &|| {
            table.locked().draw(false);
            wants_more()
        });
        table.locked().draw(true);
        outcome.map(drop)
    }

    /// Calls `tick` a few times a second, and stops the job once that says no.
    fn run(&self, pipeline: Pipeline, tick: &(dyn Fn() -> bool + Sync)) -> Result<Summary> {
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
                    if interrupt.load(SeqCst) || !tick() {
                        stopper.stop();
                    }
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

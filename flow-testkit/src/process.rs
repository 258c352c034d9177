//! Real processes, for tests that kill, pause and stop them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};
use std::time::Duration;

use flow_core::{Clock, Fallible, Span, SystemClock};
use rustix::process::{Pid, Signal, kill_process};

use crate::Usage;

/// Only a test that is failing anyway waits this long.
const PATIENCE: Span = Span::minutes(3);
const PAUSE: Duration = Duration::from_millis(5);

/// Waits until `condition` holds, and fails after three minutes.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Fallible<bool>) -> Fallible {
    let deadline = SystemClock.monotonic() + PATIENCE;
    while SystemClock.monotonic() < deadline {
        if condition()? {
            return Ok(());
        }
        std::thread::sleep(PAUSE);
    }
    Err(format!("gave up waiting until {what}").into())
}

/// A child process whose output is collected. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    output: [File; 2],
    usage: Usage,
}

/// What a [`Process`] left.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finished {
    /// Its exit status; none if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// What it was last seen to use, with the most descriptors and threads that it was seen to have.
    pub usage: Usage,
}

impl Finished {
    /// Asserts the exit status, and that standard error has all of `mentions` in it.
    #[track_caller]
    pub fn assert(&self, status: i32, mentions: &[&str]) -> &Self {
        assert_eq!(self.status, Some(status), "standard error:\n{}", self.stderr);
        crate::assert_mentions(&self.stderr, mentions);
        self
    }

    /// Each line of its standard output, as JSON.
    pub fn json_lines(&self) -> Fallible<Vec<serde_json::Value>> {
        self.stdout.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }
}

impl Process {
    /// Starts `command`.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let output = [tempfile::tempfile()?, tempfile::tempfile()?];
        Ok(Self {
            child: command.stdout(output[0].try_clone()?).stderr(output[1].try_clone()?).spawn()?,
            output,
            usage: Usage::default(),
        })
    }

    /// Runs `command` to its end.
    pub fn run(command: &mut Command) -> Fallible<Finished> {
        Self::start(command)?.wait()
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> io::Result<String> {
        text_of(&self.output[0])
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> io::Result<String> {
        text_of(&self.output[1])
    }

    /// Whether it has not ended yet. It also notes what it uses.
    pub fn is_running(&mut self) -> io::Result<bool> {
        let is_running = self.child.try_wait()?.is_none();
        if let Some(usage) = is_running.then(|| Usage::of(self.id())).flatten() {
            self.usage.update(usage);
        }
        Ok(is_running)
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(mut self) -> Fallible<Finished> {
        self.child.kill()?;
        self.wait()
    }

    /// Sends SIGTERM, and waits.
    pub fn terminate(mut self) -> Fallible<Finished> {
        self.signal(Signal::TERM)?;
        self.wait()
    }

    /// Sends SIGTERM, and does not wait.
    pub fn ask_to_stop(&mut self) -> io::Result<()> {
        self.signal(Signal::TERM)
    }

    /// Freezes it with SIGSTOP.
    pub fn pause(&mut self) -> io::Result<()> {
        self.signal(Signal::STOP)
    }

    /// Lets it go on with SIGCONT.
    pub fn resume(&mut self) -> io::Result<()> {
        self.signal(Signal::CONT)
    }

    /// Waits for its end.
    pub fn wait(mut self) -> Fallible<Finished> {
        wait_until("the process has ended", || Ok(!self.is_running()?))?;
        let [stdout, stderr] = self.output.each_ref().map(text_of);
        Ok(Finished {
            status: self.child.wait()?.code(),
            stdout: stdout?,
            stderr: stderr?,
            usage: self.usage,
        })
    }

    /// Once a child has been waited for, its id may be another's.
    fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.is_running()? { Ok(kill_process(Pid::from_child(&self.child), signal)?) } else { Ok(()) }
    }
}

/// Leaves the file's offset, which the child shares, alone.
fn text_of(file: &File) -> io::Result<String> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| String::from_utf8_lossy(&bytes).into_owned())
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

//! A server that never outlives the process that started it.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use flow_core::Fallible;

use super::ServerError;
use crate::{Scratch, wait_until};

/// The server ends when the shell's input does, which it does however this process ends. Its folder then goes too.
const SCRIPT: &str = r#"exec 3<&0; signal=$1; shift; "$@" >>log 2>&1 & server=$!
read why <&3; kill -$signal $server; wait; [ "$why" = restart ] || rm -rf "$PWD""#;

/// Dropping it kills the server, and keeps its folder.
#[derive(Debug)]
pub(crate) struct Watched(Child);

impl Watched {
    /// A command that runs the arguments that are added to it in `folder`, until it ends them with `signal`.
    pub(crate) fn command(folder: &Scratch, signal: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "sh", signal]).current_dir(folder.path(""));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Starts such a command, and waits until it listens on `port` and `is_ready`.
    pub(crate) fn start(command: &mut Command, port: u16, is_ready: impl Fn() -> bool) -> Fallible<Self> {
        let watched = Self(command.spawn()?);
        let answers = || Ok(TcpStream::connect(("127.0.0.1", port)).is_ok() && is_ready());
        wait_until("the server answers", answers).map_err(|_| {
            let log = command.get_current_dir().map(|folder| std::fs::read_to_string(folder.join("log")));
            let program = command.get_args().nth(4).unwrap_or_default().display().to_string();
            ServerError::Failed { program, output: log.and_then(Result::ok).unwrap_or_default() }
        })?;
        Ok(watched)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        drop(self.0.stdin.take().map(|mut input| input.write_all(b"restart\n")));
        drop(self.0.wait());
    }
}

//! Real servers on loopback, and clients that are not Flow's. `cargo xtask setup` installs them.

mod debezium;
mod postgres;
mod registry;
mod s3;
mod watched;
mod web;

use std::process::Command;

pub use debezium::Debezium;
use flow_core::Fallible;
pub use postgres::{PostgresDatabase, PostgresServer};
pub use registry::RegistryServer;
pub use s3::S3Server;
pub(crate) use watched::Watched;
pub use web::{WebRequest, WebServer};

use crate::{Process, Scratch};

#[derive(Debug, thiserror::Error)]
enum ServerError {
    #[error("{variable} is not set; run `cargo xtask setup`")]
    NotInstalled { variable: &'static str },
    #[error("`{program}` has failed: {output}")]
    Failed { program: String, output: String },
}

fn installed(variable: &'static str) -> Fallible<String> {
    Ok(std::env::var(variable).or(Err(ServerError::NotInstalled { variable }))?)
}

fn free_port() -> Fallible<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn output_of(command: &mut Command) -> Fallible<String> {
    let program = command.get_program().display().to_string();
    let finished = Process::run(command)
        .map_err(|error| ServerError::Failed { program: program.clone(), output: error.to_string() })?;
    match finished.status {
        Some(0) => Ok(finished.stdout),
        _ => Err(ServerError::Failed { program, output: finished.stdout + &finished.stderr }.into()),
    }
}

/// Writes `certificate.pem`, which is for 127.0.0.1 and signs itself, and its `key.pem`.
fn make_certificate(folder: &Scratch) -> Fallible {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem \
        -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    output_of(&mut folder.command("openssl", arguments)).map(drop)
}

/// Runs a script of the folder `peers` in `folder`, and returns what it prints.
pub fn python_peer(folder: &Scratch, script: &str, arguments: &[&str]) -> Fallible<String> {
    let script = format!("{}/peers/{script}.py", env!("CARGO_MANIFEST_DIR"));
    let mut python = folder.command(&installed("FLOW_PYTHON")?, "-B");
    output_of(python.arg(script).args(arguments).env("NO_PROXY", "127.0.0.1"))
}

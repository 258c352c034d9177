//! A real PostgreSQL.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flow_core::Fallible;

use super::{Watched, free_port, installed, make_certificate, output_of};
use crate::{Scratch, wait_until};

/// The server refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A server with TLS and logical replication, from the programs in the folder that `FLOW_POSTGRES` names.
#[derive(Debug)]
pub struct PostgresServer {
    process: Option<Watched>,
    port: u16,
    folder: Scratch,
}

/// One database of a [`PostgresServer`], which `psql` reads and changes.
#[derive(Debug, Clone)]
pub struct PostgresDatabase {
    pub(super) port: u16,
    pub(super) name: String,
}

fn program(name: &str) -> Fallible<String> {
    Ok(format!("{}/{name}", installed("FLOW_POSTGRES")?))
}

fn unprivileged(command: &mut Command) -> &mut Command {
    if rustix::process::geteuid().is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

impl PostgresServer {
    /// That of the superuser `flow`.
    pub const PASSWORD: &str = "flow-test-password";

    /// The server that all tests of this process share.
    pub fn shared() -> Fallible<&'static Self> {
        static SHARED: OnceLock<Result<PostgresServer, String>> = OnceLock::new();
        let started = SHARED.get_or_init(|| Self::start().map_err(|error| error.to_string()));
        Ok(started.as_ref().map_err(Clone::clone)?)
    }

    /// Starts one of its own on a free port.
    pub fn start() -> Fallible<Self> {
        let folder = Scratch::new()?;
        folder.write("password", Self::PASSWORD)?;
        make_certificate(&folder)?;
        if rustix::process::geteuid().is_root() {
            for name in ["", "password", "key.pem", "certificate.pem"] {
                std::os::unix::fs::chown(folder.path(name), Some(NOBODY), Some(NOBODY))?;
            }
        }
        let options = "-D data -U flow --pwfile password --auth scram-sha-256 -E UTF8 --no-locale --no-sync";
        output_of(unprivileged(&mut folder.command(&program("initdb")?, options)))?;
        let mut server = Self { process: None, port: free_port()?, folder };
        server.restart().map(|()| server)
    }

    /// A new database, in which `statements` have been run.
    pub fn database(&self, statements: &str) -> Fallible<PostgresDatabase> {
        static NAMES: AtomicU64 = AtomicU64::new(0);
        let database =
            PostgresDatabase { port: self.port, name: format!("db{}", NAMES.fetch_add(1, Relaxed)) };
        self.first_database().run(&format!("CREATE DATABASE {}", database.name))?;
        database.run(statements).map(|_| database)
    }

    /// The file that its certificate is in.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path("certificate.pem")
    }

    /// Ends it with no shutdown, so that the next start recovers as from a crash.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again at the same address.
    pub fn restart(&mut self) -> Fallible {
        self.kill();
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= wal_level=logical timezone=Asia/Tokyo \
            ssl=on ssl_cert_file=../certificate.pem ssl_key_file=../key.pem";
        let mut command = Watched::command(&self.folder, "QUIT");
        command.arg(program("postgres")?).args(["-D", "data", "-p", &self.port.to_string()]);
        command.args(settings.split_whitespace().flat_map(|setting| ["-c", setting]));
        let is_ready = || self.first_database().run("SELECT").is_ok();
        self.process = Some(Watched::start(unprivileged(&mut command), self.port, is_ready)?);
        Ok(())
    }

    fn first_database(&self) -> PostgresDatabase {
        PostgresDatabase { port: self.port, name: "postgres".to_owned() }
    }
}

impl PostgresDatabase {
    /// Its address, with the login in it.
    pub fn url(&self) -> String {
        format!("postgresql://flow:{}@127.0.0.1:{}/{}", PostgresServer::PASSWORD, self.port, self.name)
    }

    /// Runs `statements`, and returns a line for each row, with `|` between its values.
    pub fn run(&self, statements: &str) -> Fallible<Vec<String>> {
        let mut psql = Command::new(program("psql")?);
        psql.args(["-XAtq", "-P", "null=null", "-c", statements, &self.url()]);
        psql.envs([("PGTZ", "UTC"), ("PGCLIENTENCODING", "UTF8"), ("PGGSSENCMODE", "disable")]);
        Ok(output_of(&mut psql)?.lines().map(str::to_owned).collect())
    }

    /// Waits until `query` gives just these lines.
    pub fn wait_for(&self, query: &str, expected: &[impl AsRef<str>]) -> Fallible {
        let mut found = Vec::new();
        let outcome = wait_until("the table is as expected", || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            found = self.run(query)?;
            Ok(found.iter().eq(expected.iter().map(AsRef::as_ref)))
        });
        Ok(outcome.map_err(|error| format!("{error}; `{query}` gives {found:?}"))?)
    }
}

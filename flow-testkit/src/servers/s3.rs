//! A real S3 server on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use flow_core::Fallible;

use crate::{Process, Scratch, wait_until};

const KEY: &str = "flow-test";
const SECRET: &str = "flow-test-secret";

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot start MinIO as `{program}` ({source}); set FLOW_MINIO to its path, which `cargo xtask setup` does"
)]
struct NoMinio {
    program: String,
    source: std::io::Error,
}

/// MinIO, with the empty bucket `flow`. The program is the one that `FLOW_MINIO` names, or else `minio`.
#[derive(Debug)]
pub struct S3Server {
    process: Option<Process>,
    address: SocketAddr,
    data: Scratch,
}

impl S3Server {
    /// Starts it on a free port, and waits until it answers.
    pub fn start() -> Fallible<Self> {
        let mut server = Self {
            process: None,
            address: TcpListener::bind("127.0.0.1:0")?.local_addr()?,
            data: Scratch::new()?,
        };
        std::fs::create_dir_all(server.data.path("buckets/flow"))?;
        server.restart().map(|()| server)
    }

    /// The variables that point a client at it, so that none looks anywhere else.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ALLOW_HTTP", "true"),
            ("NO_PROXY", "127.0.0.1"),
        ];
        let endpoints =
            ["AWS_ENDPOINT", "AWS_ENDPOINT_URL"].map(|name| (name, format!("http://{}", self.address)));
        fixed.map(|(name, value)| (name, value.to_owned())).into_iter().chain(endpoints).collect()
    }

    /// Frees the space of deleted objects. MinIO does that far more slowly than a job with many checkpoints a second deletes.
    pub fn empty_trash(&self) {
        for entry in
            self.data.path("buckets/.minio.sys/tmp/.trash").read_dir().into_iter().flatten().flatten()
        {
            // MinIO may be removing the same entry.
            drop(std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path())));
        }
    }

    /// Kills it. Its data stays.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again at the same address.
    pub fn restart(&mut self) -> Fallible {
        self.kill();
        let program = std::env::var("FLOW_MINIO").unwrap_or_else(|_| "minio".to_owned());
        let mut command = Command::new(&program);
        command
            .args(["server", "--quiet", "--address", &self.address.to_string()])
            .arg(self.data.path("buckets"))
            .env("HOME", self.data.path(""));
        command.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        let mut process = Process::start(&mut command).map_err(|source| NoMinio { program, source })?;
        wait_until("MinIO answers", || Ok(!process.is_running()? || self.is_ready().unwrap_or(false)))?;
        if !process.is_running()? {
            return Err(process.wait()?.stderr.into());
        }
        self.process = Some(process);
        Ok(())
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut status) = (TcpStream::connect(self.address)?, [0; 12]);
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
        stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
    }
}

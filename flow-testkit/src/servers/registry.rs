//! A real schema registry.

use std::sync::OnceLock;

use flow_core::Fallible;
use serde_json::Value;

use super::{Watched, free_port, installed};
use crate::Scratch;
use crate::web::send;

const API: &str = "/apis/ccompat/v6";

/// Apicurio Registry, from the jar that `FLOW_REGISTRY` names. Its schemas outlast a restart.
#[derive(Debug)]
pub struct RegistryServer {
    process: Option<Watched>,
    port: u16,
    folder: Scratch,
}

impl RegistryServer {
    /// The server that all tests of this process share.
    pub fn shared() -> Fallible<&'static Self> {
        static SHARED: OnceLock<Result<RegistryServer, String>> = OnceLock::new();
        let started = SHARED.get_or_init(|| Self::start().map_err(|error| error.to_string()));
        Ok(started.as_ref().map_err(Clone::clone)?)
    }

    /// Starts one of its own on a free port.
    pub fn start() -> Fallible<Self> {
        let mut server = Self { process: None, port: free_port()?, folder: Scratch::new()? };
        server.restart().map(|()| server)
    }

    /// Where it has Confluent's API.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{API}", self.port)
    }

    /// Sends a request of that API, and returns the answer's status and body.
    pub fn request(&self, method: &str, path: &str, body: &str) -> Fallible<(u16, String)> {
        send(&format!("127.0.0.1:{}", self.port), &format!("{method} {API}{path}"), body)
    }

    /// Registers `{"schema": ...}` under `subject`, and returns its id.
    pub fn register(&self, subject: &str, schema: &Value) -> Fallible<u32> {
        let (_, answer) =
            self.request("POST", &format!("/subjects/{subject}/versions"), &schema.to_string())?;
        let id = serde_json::from_str::<Value>(&answer)?["id"].as_u64().ok_or(answer)?;
        Ok(id.try_into()?)
    }

    /// Kills it.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again at the same address.
    pub fn restart(&mut self) -> Fallible {
        self.kill();
        let mut command = Watched::command(&self.folder, "KILL");
        command.args(["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
        command.args(["-Dquarkus.http.host=127.0.0.1", &format!("-Dquarkus.http.port={}", self.port)]);
        command.arg("-Dquarkus.datasource.jdbc.url=jdbc:h2:file:./schemas;WRITE_DELAY=0");
        command.args(["-jar", &installed("FLOW_REGISTRY")?]);
        let is_ready = || matches!(self.request("GET", "/subjects", ""), Ok((200, _)));
        self.process = Some(Watched::start(&mut command, self.port, is_ready)?);
        Ok(())
    }
}

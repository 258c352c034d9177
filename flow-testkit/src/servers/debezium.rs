//! A real Debezium, in Kafka Connect.

use flow_core::Fallible;

use super::{PostgresDatabase, PostgresServer, Watched, free_port, installed};
use crate::Scratch;

/// Copies the changes of a database to topics, as JSON. Its jars are in the folder that `FLOW_DEBEZIUM` names.
#[derive(Debug)]
pub struct Debezium {
    _process: Watched,
    _folder: Scratch,
}

impl Debezium {
    /// Starts it, to write to `PREFIX.SCHEMA.TABLE`. It returns once changes are captured. `more` are further properties.
    pub fn start(brokers: &str, database: &PostgresDatabase, prefix: &str, more: &str) -> Fallible<Self> {
        let folder = Scratch::new()?;
        let port = free_port()?;
        let worker = format!(
            "bootstrap.servers={brokers}
            listeners=http://127.0.0.1:{port}
            key.converter=org.apache.kafka.connect.json.JsonConverter
            value.converter=org.apache.kafka.connect.json.JsonConverter
            offset.storage.file.filename=offsets
            offset.flush.interval.ms=1000
            plugin.discovery=service_load"
        );
        let PostgresDatabase { port: database_port, name } = database;
        let connector = format!(
            "name={name}
            connector.class=io.debezium.connector.postgresql.PostgresConnector
            plugin.name=pgoutput
            publication.autocreate.mode=filtered
            slot.name={name}
            database.hostname=127.0.0.1
            database.port={database_port}
            database.dbname={name}
            database.user=flow
            database.password={}
            topic.prefix={prefix}
            poll.interval.ms=50
            retriable.restart.connector.wait.ms=500
            {more}",
            PostgresServer::PASSWORD
        );
        folder.write("worker.properties", worker)?;
        folder.write("connector.properties", connector)?;
        let mut command = Watched::command(&folder, "KILL");
        command.args(["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]);
        command.arg(installed("FLOW_DEBEZIUM")? + "/*").arg("org.apache.kafka.connect.cli.ConnectStandalone");
        command.args(["worker.properties", "connector.properties"]);
        let process = Watched::start(&mut command, port, || true)?;
        database.wait_for(
            &format!("SELECT active FROM pg_replication_slots WHERE slot_name = '{name}'"),
            &["t"],
        )?;
        Ok(Self { _process: process, _folder: folder })
    }
}

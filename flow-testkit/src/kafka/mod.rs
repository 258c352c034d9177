//! A real Kafka broker on loopback.

#[cfg(feature = "kafka")]
mod topics;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use flow_core::Fallible;
#[cfg(feature = "kafka")]
pub use topics::{Topic, TopicRecord};

use crate::{Process, Scratch, wait_until};

/// The broker ends when its input does, and so with the process that started it, however that ends.
const WATCHED: &str = r#"exec 3<&0; "$@" >>log 2>&1 & broker=$!; read why <&3; kill -9 $broker; wait; [ "$why" = restart ] || rm -rf "$PWD""#;

#[derive(Debug, thiserror::Error)]
enum BrokerError {
    #[error(
        "FLOW_KAFKA does not name the folder of Kafka's jars; set it to the `libs` of a Kafka 4 release, or in Flow's own \
         clone run `cargo xtask setup`"
    )]
    NoJars,
    #[error("cannot run {program} for the Kafka broker: {reason}")]
    Java { program: &'static str, reason: String },
}

/// One KRaft node of Apache Kafka, on empty storage, from the jars in the folder that `FLOW_KAFKA` names. It has a
/// plain listener, and one with TLS and a login. It needs `java` and `keytool` on the `PATH`, and ends with this process.
#[derive(Debug)]
pub struct KafkaBroker {
    watcher: Option<Child>,
    /// The plain listener's, the secure one's, and the controller's.
    ports: [u16; 3],
    folder: Scratch,
}

impl KafkaBroker {
    /// The user of the secure listener, by SCRAM-SHA-256 or PLAIN.
    pub const USER: &str = "flow";
    /// That user's password.
    pub const PASSWORD: &str = "flow-test-password";

    /// The broker that all tests of this process share.
    pub fn shared() -> Fallible<&'static Self> {
        static SHARED: OnceLock<Result<KafkaBroker, String>> = OnceLock::new();
        Ok(SHARED
            .get_or_init(|| Self::start(0).map_err(|error| error.to_string()))
            .as_ref()
            .map_err(Clone::clone)?)
    }

    /// Starts one of its own on `port`, or on a free one if that is zero.
    pub fn start(port: u16) -> Fallible<Self> {
        let [plain, secure, controller] = [port, 0, 0].map(|port| TcpListener::bind(("127.0.0.1", port)));
        let ports =
            [plain?.local_addr()?.port(), secure?.local_addr()?.port(), controller?.local_addr()?.port()];
        let mut broker = Self { watcher: None, ports, folder: Scratch::new()? };
        broker.folder.write("server.properties", broker.properties())?;
        let store = [
            "-J-XX:TieredStopAtLevel=1",
            "-keystore",
            "keys.p12",
            "-storepass",
            Self::PASSWORD,
            "-alias",
            "broker",
        ];
        broker.run(
            "keytool",
            &[
                &store[..],
                &["-genkeypair", "-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"],
            ]
            .concat(),
        )?;
        broker.run("keytool", &[&store[..], &["-exportcert", "-rfc", "-file", "ca.pem"]].concat())?;
        let user = format!("SCRAM-SHA-256=[name={},password={}]", Self::USER, Self::PASSWORD);
        broker.java(&[
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "Zmxvdy10ZXN0LWJyb2tlcg",
            "-c",
            "server.properties",
            "--add-scram",
            &user,
        ])?;
        broker.restart().map(|()| broker)
    }

    /// The plain listener's address.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    /// The secure listener's address, and the properties with which a client logs in there.
    pub fn login(&self, mechanism: &str, password: &str) -> (String, Vec<(&'static str, String)>) {
        let certificate = self.folder.path("ca.pem").display().to_string();
        let properties = [
            ("security.protocol", "SASL_SSL"),
            ("ssl.ca.location", &certificate),
            ("sasl.mechanism", mechanism),
            ("sasl.username", Self::USER),
            ("sasl.password", password),
        ];
        (
            format!("127.0.0.1:{}", self.ports[1]),
            properties.map(|(name, value)| (name, value.to_owned())).into(),
        )
    }

    /// Runs `java` with Kafka's jars on the class path, and returns its output.
    #[doc(hidden)]
    pub fn java(&self, arguments: &[&str]) -> Fallible<String> {
        self.run("java", &[&["-XX:TieredStopAtLevel=1", "-cp", &class_path()?], arguments].concat())
    }

    /// Holds the clients with this `client.id` to a quota, such as `producer_byte_rate=1000`.
    pub fn set_quota(&self, client: &str, quota: &str) -> Fallible {
        let whose = ["--entity-type", "clients", "--entity-name", client];
        let command = [
            "kafka.admin.ConfigCommand",
            "--bootstrap-server",
            &self.address(),
            "--alter",
            "--add-config",
            quota,
        ];
        self.java(&[&command[..], &whose].concat()).map(drop)
    }

    /// Kills it. Its data stays.
    pub fn kill(&mut self) -> Fallible {
        if let Some(mut watcher) = self.watcher.take() {
            watcher
                .stdin
                .take()
                .map_or(Ok(()), |mut input| std::io::Write::write_all(&mut input, b"restart\n"))?;
            watcher.wait()?;
        }
        Ok(())
    }

    /// Starts it again at the same address.
    pub fn restart(&mut self) -> Fallible {
        self.kill()?;
        let mut command = Command::new("sh");
        command.args([
            "-c",
            WATCHED,
            "sh",
            "java",
            "-Xmx512m",
            "-XX:+UseSerialGC",
            "-cp",
            &class_path()?,
            "kafka.Kafka",
            "server.properties",
        ]);
        self.watcher = Some(
            command
                .current_dir(self.folder.path(""))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        );
        let log = || std::fs::read_to_string(self.folder.path("log")).unwrap_or_default();
        wait_until("Kafka listens", || Ok(TcpStream::connect(self.address()).is_ok()))
            .map_err(|_| BrokerError::Java { program: "java", reason: log() }.into())
    }

    /// Starts it again with its plain listener on another port, which it then advertises.
    #[doc(hidden)]
    pub fn restart_on(&mut self, port: u16) -> Fallible {
        self.ports[0] = port;
        self.folder.write("server.properties", self.properties())?;
        self.restart()
    }

    /// The file with a partition's first records. Cut it short while the broker is down to lose the log's end.
    #[doc(hidden)]
    pub fn first_segment(&self, topic: &str, partition: i32) -> std::path::PathBuf {
        self.folder.path(format!("data/{topic}-{partition}/{:020}.log", 0))
    }

    fn run(&self, program: &'static str, arguments: &[&str]) -> Fallible<String> {
        let failed = |reason: String| BrokerError::Java { program, reason };
        let finished = Process::run(Command::new(program).args(arguments).current_dir(self.folder.path("")))
            .map_err(|error| failed(error.to_string()))?;
        if finished.status == Some(0) {
            Ok(finished.stdout)
        } else {
            Err(failed(finished.stdout + &finished.stderr).into())
        }
    }

    fn properties(&self) -> String {
        let ([plain, secure, controller], user, password) = (self.ports, Self::USER, Self::PASSWORD);
        format!(
            "process.roles=broker,controller
            node.id=1
            log.dirs=data
            listeners=PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@127.0.0.1:{controller}
            broker.session.timeout.ms=3000
            broker.heartbeat.interval.ms=500
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            transaction.abort.timed.out.transaction.cleanup.interval.ms=500
            log.cleaner.backoff.ms=1000
group.initial.rebalance.delay.ms=0
            group.min.session.timeout.ms=1000
            ssl.keystore.type=PKCS12
            ssl.keystore.location=keys.p12
            ssl.keystore.password={password}
            sasl.enabled.mechanisms=SCRAM-SHA-256,PLAIN
            listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
            listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}=\"{password}\";"
        )
    }
}

impl Drop for KafkaBroker {
    fn drop(&mut self) {
        drop(self.kill());
    }
}

fn class_path() -> Fallible<String> {
    Ok(std::env::var("FLOW_KAFKA").or(Err(BrokerError::NoJars))? + "/*")
}

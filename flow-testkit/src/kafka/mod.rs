//! A real Kafka broker on loopback.

#[cfg(feature = "kafka")]
mod topics;

use std::net::TcpListener;
use std::process::Command;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use flow_core::{Clock, Fallible, SystemClock};
#[cfg(feature = "kafka")]
pub use topics::{Topic, TopicRecord};

use crate::servers::Watched;
use crate::{Process, Scratch, WebServer};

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
    process: Option<Watched>,
    /// The plain listener's, the secure one's, and the controller's.
    ports: [u16; 3],
    folder: Scratch,
}

impl KafkaBroker {
    /// The user of the secure listener, by SCRAM-SHA-256 or PLAIN.
    #[doc(hidden)]
    pub const USER: &str = "flow";
    /// That user's password.
    #[doc(hidden)]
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
        let mut broker = Self { process: None, ports, folder: Scratch::new()? };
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
    #[doc(hidden)]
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

    /// As [`login`](Self::login), for any user, with the identity provider that gives out its tokens.
    #[doc(hidden)]
    #[expect(clippy::type_complexity, reason = "it extends what `login` returns")]
    pub fn login_by_oauth(&self, user: &str) -> Fallible<(String, Vec<(&'static str, String)>, WebServer)> {
        let claims =
            serde_json::json!({ "sub": user, "iat": 1, "exp": SystemClock.now().as_millis() / 1000 + 3600 });
        let [header, claims] = [r#"{"alg":"none"}"#.to_owned(), claims.to_string()]
            .map(|json| BASE64_URL_SAFE_NO_PAD.encode(json));
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", Self::PASSWORD)));
        let provider =
            WebServer::start(move |request| match request.headers.get("authorization") == Some(&login) {
                true => (200, format!(r#"{{"access_token": "{header}.{claims}."}}"#)),
                false => (401, r#"{"error": "invalid_client"}"#.to_owned()),
            })?;
        let (address, mut properties) = self.login("OAUTHBEARER", "");
        properties.truncate(3);
        properties.extend([
            ("sasl.oauthbearer.token.endpoint.url", provider.url()),
            ("sasl.oauthbearer.client.id", user.to_owned()),
            ("sasl.oauthbearer.client.secret", Self::PASSWORD.to_owned()),
        ]);
        Ok((address, properties, provider))
    }

    /// Gives `user` rights, each written as `topic:NAME:Read,Describe`. A name that ends in `*` is a prefix. The secure listener takes
    /// an unsigned OAuth token for any user, who has no other rights.
    #[doc(hidden)]
    pub fn allow(&self, user: &str, rights: &[&str]) -> Fallible {
        crate::python_peer(&self.folder, "allow", &[&[&self.address(), user], rights].concat()).map(drop)
    }

    /// Runs `java` with Kafka's jars on the class path, and returns its output.
    #[doc(hidden)]
    pub fn java(&self, arguments: &[&str]) -> Fallible<String> {
        self.run("java", &[&["-XX:TieredStopAtLevel=1", "-cp", &class_path()?], arguments].concat())
    }

    /// Holds the clients with this `client.id` to a quota, such as `producer_byte_rate=1000`.
    #[doc(hidden)]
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
        self.process = None;
        Ok(())
    }

    /// Starts it again at the same address.
    pub fn restart(&mut self) -> Fallible {
        self.kill()?;
        let mut command = Watched::command(&self.folder, "KILL");
        command.args(["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", &class_path()?]);
        command.args(["kafka.Kafka", "server.properties"]);
        self.process = Some(Watched::start(&mut command, self.ports[0], || true)?);
        Ok(())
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
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:{user}
            sasl.enabled.mechanisms=SCRAM-SHA-256,PLAIN,OAUTHBEARER
            listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
            listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
            listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}=\"{password}\";"
        )
    }
}

fn class_path() -> Fallible<String> {
    Ok(std::env::var("FLOW_KAFKA").or(Err(BrokerError::NoJars))? + "/*")
}

//! Fetches the servers that are written in Java, through Maven so that its mirror settings hold.

use std::path::PathBuf;

use crate::cache::cache;
use crate::command::{Failure, command, run, write};
use crate::packages;

/// A server's jars.
pub(crate) struct Jars {
    name: &'static str,
    version: &'static str,
    /// Each as `GROUP:ARTIFACT`.
    artifacts: &'static [&'static str],
    /// Whether the artifact is a `tar.gz` that has all it needs.
    is_archive: bool,
}

/// Later ones can lose the end of a transaction when they restart (KAFKA-20734), which no client can make up for.
pub(crate) const KAFKA: Jars =
    Jars { name: "kafka", version: "4.2.2", artifacts: &["org.apache.kafka:kafka_2.13"], is_archive: false };

/// The embedded engine brings Kafka Connect with it.
pub(crate) const DEBEZIUM: Jars = Jars {
    name: "debezium",
    version: "3.7.1.Final",
    artifacts: &["io.debezium:debezium-embedded", "io.debezium:debezium-connector-postgres"],
    is_archive: false,
};

pub(crate) const REGISTRY: Jars = Jars {
    name: "apicurio",
    version: "2.3.1.Final",
    artifacts: &["io.apicurio:apicurio-registry-app"],
    is_archive: true,
};

impl Jars {
    pub(crate) fn folder(&self) -> PathBuf {
        cache().join(format!("{}-{}/libs", self.name, self.version))
    }

    /// The jar that starts the registry.
    pub(crate) fn runner(&self) -> PathBuf {
        self.folder().join(format!("apicurio-registry-app-{}-runner.jar", self.version))
    }

    pub(crate) fn fetch(&self) -> Result<(), Failure> {
        packages::java()?;
        let Self { name, version, artifacts, is_archive } = self;
        let jars = self.folder();
        if jars.exists() {
            return Ok(());
        }

        eprintln!("xtask: fetching {name} {version} into {}", jars.display());
        let dependency = |(group, artifact)| {
            format!(
                "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version></dependency>"
            )
        };
        let listed = artifacts.iter().filter(|_| !is_archive).filter_map(|artifact| artifact.split_once(':'));
        let project = format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>flow</groupId><artifactId>{name}</artifactId><version>1</version><dependencies>{}</dependencies></project>",
            listed.map(dependency).collect::<String>()
        );
        let pom = jars.with_file_name("pom.xml");
        write(&pom, &project)?;
        let goal = if *is_archive { "unpack" } else { "copy-dependencies" };
        let mut maven = command("mvn", &["--quiet", "--batch-mode", "-DoutputDirectory=partial"]);
        maven.arg(format!("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:{goal}"));
        maven.args(is_archive.then(|| format!("-Dartifact={}:{version}:tar.gz:all", artifacts[0])));
        run(maven.arg("--file").arg(&pom))?;
        std::fs::rename(jars.with_file_name("partial"), &jars)
            .map_err(|source| Failure::Write { path: jars, source })
    }
}

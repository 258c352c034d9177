//! Fetches Apache Kafka's jars, through Maven so that its mirror settings hold.

use std::path::{Path, PathBuf};

use crate::command::{Failure, command, run, write};
use crate::packages;

/// Later ones can lose the end of a transaction when they restart (KAFKA-20734), which no client can make up for.
const VERSION: &str = "4.2.2";

pub(crate) fn jars(cache: &Path) -> PathBuf {
    cache.join(format!("kafka-{VERSION}/libs"))
}

pub(crate) fn fetch(cache: &Path) -> Result<(), Failure> {
    packages::java()?;
    let jars = jars(cache);
    if jars.exists() {
        return Ok(());
    }

    eprintln!("xtask: fetching Kafka {VERSION} into {}", jars.display());
    let (pom, partial) = (jars.with_file_name("pom.xml"), jars.with_file_name("partial"));
    let kafka = format!(
        "<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>"
    );
    let project = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>flow</groupId><artifactId>broker</artifactId><version>1</version><dependencies>{kafka}</dependencies></project>"
    );
    write(&pom, &project)?;
    let arguments = [
        "--quiet",
        "--batch-mode",
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
        "-DoutputDirectory=partial",
        "--file",
    ];
    run(command("mvn", &arguments).arg(&pom))?;
    std::fs::rename(partial, &jars).map_err(|source| Failure::Write { path: jars, source })
}

//! All the checks that a change must pass.

use crate::command::{Failure, cargo, cargo_command, command, output, run};
use crate::{api, book, connid, javascript, modules, packaging, privileges, python, setup};

/// What users of one crate must not have to build: the crate, its options, and the dependencies.
const ISOLATED: [(&str, &[&str], &[&str]); 15] = [
    ("flow-state", &["--edges", "normal"], &["flow-runtime", "tokio"]),
    ("flow-checkpoint", &["--edges", "normal"], &["flow-runtime", "rocksdb"]),
    ("flow-core", &["--edges", "normal"], &["tokio", "rocksdb"]),
    ("flow-cep", &["--edges", "normal", "--no-default-features"], &["flow-runtime", "tokio", "rocksdb"]),
    ("flow-cep", &["--edges", "normal,dev"], &["rocksdb", "rdkafka"]),
    ("flow-testkit", &["--edges", "normal,dev"], &["rocksdb", "object_store", "rdkafka"]),
    ("flow-connector-kafka", &["--edges", "normal"], &["flow-runtime", "rocksdb"]),
    ("flow-meta-connector", &["--edges", "normal"], &["flow-runtime", "rocksdb", "reqwest"]),
    ("flow-spec", &["--edges", "normal"], &["flow-connector-file", "rocksdb"]),
    (
        "flow-cli",
        &["--edges", "normal", "--no-default-features"],
        &["flow-format-avro", "flow-net", "parquet", "reqwest", "tokio-postgres"],
    ),
    ("flow-connector-file", &["--edges", "normal"], &["object_store", "parquet", "reqwest"]),
    ("flow-connector-postgres", &["--edges", "normal"], &["flow-runtime", "rdkafka", "reqwest"]),
    ("flow-format-avro", &["--edges", "normal"], &["flow-runtime", "reqwest", "tokio"]),
    ("flow-format-parquet", &["--edges", "normal"], &["arrow-array", "flow-runtime", "tokio"]),
    ("flow-schema-registry", &["--edges", "normal"], &["flow-runtime", "protox", "rdkafka"]),
];

pub(crate) fn ci() -> Result<(), Failure> {
    cargo(&["fmt", "--all", "--check"])?;
    modules::check()?;
    privileges::check()?;
    connid::connid()?;
    python::lint()?;
    javascript::lint()?;
    run(&mut command(
        &setup::ACTIONLINT.program(),
        &[".github/workflows/ci.yml", ".github/workflows/release.yml"],
    ))?;
    book::book()?;
    cargo(&[
        "clippy",
        "--locked",
        "--workspace",
        "--all-targets",
        "--all-features",
        "--",
        "--deny",
        "warnings",
    ])?;
    packaging::check_each_alone()?;
    check_isolation()?;
    run(&mut command(
        &setup::CARGO_DENY.program(),
        &["--log-level", "error", "--locked", "check", "licenses", "sources"],
    ))?;
    cargo(&["package", "--locked", "--workspace", "--allow-dirty", "--no-verify", "--quiet"])?;
    api::api(false)?;
    // Many tests mostly wait for a server, so there is a thread more than there are cores.
    let threads = std::thread::available_parallelism().map_or(1, usize::from) + 1;
    run(cargo_command(&["test", "--locked", "--workspace", "--no-fail-fast"])
        .env("RUST_TEST_THREADS", threads.to_string()))
}

fn check_isolation() -> Result<(), Failure> {
    for (package, options, unwanted) in ISOLATED {
        let tree = output(
            cargo_command(&["tree", "--locked", "--prefix", "none", "--package", package]).args(options),
        )?;
        if let Some(dependency) = unwanted
            .iter()
            .find(|&&unwanted| tree.lines().any(|line| line.split(' ').next() == Some(unwanted)))
        {
            return Err(Failure::NotIsolated { package, dependency });
        }
    }
    Ok(())
}

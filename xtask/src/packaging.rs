//! Checks the crates as their users get them: each alone, as packages, and from git.

use std::path::Path;

use crate::command::{Failure, cargo, cargo_command, command, output, read, run, target, workspace, write};
use crate::setup;

/// Those that are published.
pub(crate) const CRATES: [&str; 25] = [
    "flow-cep",
    "flow-checkpoint",
    "flow-cli",
    "flow-connector",
    "flow-connector-file",
    "flow-connector-kafka",
    "flow-connector-postgres",
    "flow-connector-webhook",
    "flow-core",
    "flow-expr",
    "flow-format",
    "flow-format-avro",
    "flow-format-parquet",
    "flow-meta-connector",
    "flow-net",
    "flow-operators",
    "flow-options",
    "flow-plan",
    "flow-relational",
    "flow-runtime",
    "flow-schema-registry",
    "flow-spec",
    "flow-sql",
    "flow-state",
    "flow-testkit",
];

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What the README's job needs.
const USED: [&str; 4] = ["flow-connector-file", "flow-core", "flow-operators", "flow-runtime"];

/// A workspace build turns on every feature that any crate wants, which would hide a crate that needs one.
pub(crate) fn check_each_alone() -> Result<(), Failure> {
    let alone = |name| {
        cargo(&["clippy", "--locked", "--no-default-features", "--package", name, "--", "--deny", "warnings"])
    };
    CRATES.into_iter().try_for_each(alone)
}

/// What comes from git is the last commit.
pub(crate) fn packaging() -> Result<(), Failure> {
    check_each_alone()?;
    let outside = std::env::temp_dir().join(format!("flow-packaging-{}", std::process::id()));
    let outcome = package(&outside).and_then(|()| use_from_outside(&outside));
    drop(std::fs::remove_dir_all(&outside));
    outcome
}

/// Cargo keeps what it unpacked by target folder and version, so a folder that is used again verifies old code.
fn package(outside: &Path) -> Result<(), Failure> {
    let built = outside.join("target");
    cargo(&["package", "--locked", "--workspace", "--allow-dirty", "--target-dir", &built.to_string_lossy()])
}

fn use_from_outside(outside: &Path) -> Result<(), Failure> {
    let (git, mut patches) = (format!("file://{}", workspace().display()), "[patch.crates-io]\n".to_owned());
    let examples = workspace().join("flow-examples/pipelines");
    for file in ["card-totals.yaml", "cards.jsonl"] {
        write(&outside.join(file), &read(&examples.join(file))?)?;
    }
    for name in CRATES {
        run(command("tar", &["-xzf"])
            .arg(format!("target/package/{name}-{VERSION}.crate"))
            .current_dir(outside))?;
        patches += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    run_readmes_job(&outside.join("on-packages"), &format!("\"{VERSION}\""), &patches)?;
    run_readmes_job(&outside.join("on-git"), &format!("{{ git = {git:?} }}"), "")?;

    cargo_outside(
        outside,
        &["install", "--debug", "--locked", "--root", "installed", "--git", &git, "flow-cli"],
    )?;
    let flow = outside.join("installed/bin/flow");
    run(command(&flow.to_string_lossy(), &["run", "card-totals.yaml"]).current_dir(outside))?;
    expect_totals(&outside.join("out/totals"))
}

fn run_readmes_job(folder: &Path, source: &str, more: &str) -> Result<(), Failure> {
    let dependencies: String = USED.iter().map(|name| format!("{name} = {source}\n")).collect();
    let package = "[package]\nname = \"totals\"\nedition = \"2024\"\n[profile.dev]\ndebug = false\n";
    let serde = "serde = { version = \"1\", features = [\"derive\"] }";
    let examples = workspace().join("flow-examples");
    write(&folder.join("Cargo.toml"), &format!("{package}[dependencies]\n{dependencies}{serde}\n{more}"))?;
    write(&folder.join("src/main.rs"), &read(&examples.join("src/bin/snippets/card_totals.rs"))?)?;
    write(&folder.join("cards.jsonl"), &read(&examples.join("pipelines/cards.jsonl"))?)?;
    cargo_outside(folder, &["run"])?;
    expect_totals(&folder.join("totals"))
}

/// It shares nothing with the workspace but a prebuilt RocksDB, which saves compiling that three times.
fn cargo_outside(folder: &Path, arguments: &[&str]) -> Result<(), Failure> {
    eprintln!("xtask: in {}: cargo {}", folder.display(), arguments.join(" "));
    let mut cargo = cargo_command(arguments);
    if let Some(libraries) = setup::prebuilt_rocksdb() {
        cargo
            .env("RUSTFLAGS", format!("-Clink-arg=-Wl,-rpath,{}", libraries.display()))
            .env("ROCKSDB_LIB_DIR", libraries);
    }
    run(cargo.current_dir(folder).env("CARGO_TARGET_DIR", target().join("outside")))
}

fn expect_totals(folder: &Path) -> Result<(), Failure> {
    output(command("grep", &["-rq", "--include=part-*", "90000"]).arg(folder)).map(drop)
}

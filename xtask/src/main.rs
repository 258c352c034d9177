//! Set-up and chores: `cargo xtask TASK`. Every task first installs what it needs.

mod api;
mod bench;
mod book;
mod cache;
mod ci;
mod command;
mod connid;
mod dist;
mod jars;
mod javascript;
mod modules;
mod packages;
mod packaging;
mod privileges;
mod python;
mod setup;

use std::process::ExitCode;

use command::{Failure, cargo};
use setup::Needs;

const USAGE: &str = "\
usage: cargo xtask TASK

  demo              find fraud in generated payments, with a crash on the way
  payments [FLAGS]  run a job from Avro and Debezium to PostgreSQL and Parquet, on real servers; see its --help
  build             build target/release/flow
  dist              build the release archive, in target/dist
  book              build the manual, in target/book
  connid            lint and build target/flow-meta-connid.jar, the Meta connector's bundle for identity managers
  ci                rustfmt, clippy, licences, the docs, the public API and all tests
  api               rewrite api/, the listing of the public API
  modules           fail if the modules of a crate need each other in a circle, or an operator uses what is hidden
  packaging         build each crate alone, package all, and use them from outside
  broker [--port N] run a Kafka broker on loopback and empty storage (default 9092)
  simulate [SEEDS]  run the crash simulation for more seeds than the tests do (default 10000)
  queries [SEEDS]   compare more random SQL queries with SQLite than the tests do (default 5000)
  bench [OPTIONS]   compare Flow with Flink and a hand-written limit; see its --help
  measure [WHAT]    measure flat, memory, skew, strain, checkpoints, live, rules, reads, kafka, connectors, meta or slots (default all)
  soak [DURATION]   run a job under strain and kills, and fail if it uses more and more (default 30m)
  setup             only install what the others need, so that plain cargo commands are quick too";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("xtask: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<(), Failure> {
    let example = |profile: &str, name: &str, arguments: &[&str]| {
        setup::setup(Needs::Build)?;
        cargo(
            &[&["run", "--profile", profile, "--package", "flow-examples", "--bin", name, "--"], arguments]
                .concat(),
        )
    };
    match arguments {
        ["demo"] => example("dev", "demo", &[]),
        ["payments", options @ ..] => {
            setup::setup(Needs::Tests).and_then(|()| example("dev", "payments", options))
        }
        ["build"] => setup::setup(Needs::Build).and_then(|()| dist::build()),
        ["dist"] => setup::setup(Needs::Build).and_then(|()| dist::dist()),
        ["book"] => book::book(),
        ["connid"] => connid::connid(),
        ["ci"] => setup::setup(Needs::Tests).and_then(|()| ci::ci()),
        ["api"] => setup::setup(Needs::Build).and_then(|()| api::api(true)),
        ["modules"] => modules::check().and_then(|()| privileges::check()),
        ["packaging"] => setup::setup(Needs::Build).and_then(|()| packaging::packaging()),
        ["simulate", seeds @ ..] => cargo(
            &[&["run", "--release", "--package", "flow-testkit", "--example", "simulate", "--"], seeds]
                .concat(),
        ),
        ["queries"] => run(&["queries", "5000"]),
        ["queries", seeds] => {
            setup::setup(Needs::Tests)?;
            let test = ["test", "--package", "flow-sql", "--test", "it", "random_queries"];
            command::run(command::cargo_command(&test).env("FLOW_SEEDS", seeds))
        }
        ["bench", options @ ..] => setup::setup(Needs::Broker).and_then(|()| bench::bench(options)),
        [task @ ("measure" | "soak"), what @ ..] => {
            setup::setup(Needs::Tests)?;
            cargo(&[&["bench", "--package", "flow-cli", "--bench", task, "--"], what].concat())
        }
        ["broker"] => run(&["broker", "--port", "9092"]),
        ["broker", "--port", port] => {
            setup::setup(Needs::Broker)?;
            cargo(&["run", "--quiet", "--package", "flow-testkit", "--example", "broker", "--", port])
        }
        ["setup"] => setup::setup(Needs::Tests),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(Failure::Usage { usage: USAGE }),
    }
}

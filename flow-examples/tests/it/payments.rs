//! The job from Avro and Debezium to PostgreSQL and Parquet. The program checks its own output.

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::assert_mentions;

fn run(kills: usize, more: &[&str]) -> Fallible {
    let program = env!("CARGO_BIN_EXE_payments");
    let output = Command::new(program).args(["--kills", &kills.to_string()]).args(more).output()?;
    let said = String::from_utf8(output.stdout)?;
    assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(said.matches("SIGKILL").count(), kills);
    assert_mentions(
        said,
        &["Killing the registry", "Killing PostgreSQL", "totals are exact", "in Parquet once"],
    );
    Ok(())
}

#[test]
fn output_is_exact_after_twenty_kills_and_restarts_of_the_database_and_the_registry() -> Fallible {
    run(20, &[])
}

#[test]
fn so_it_is_with_slots() -> Fallible {
    run(4, &["--slots", "3"])
}

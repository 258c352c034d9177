//! The cases in `tests/cases`, through the code of `flow test`. Their expected rows were computed by Apache Flink
//! 2.3.0 or, where Flink has no such operator or reads no such file, by a second implementation of the rules.

use flow_core::Fallible;
use flow_runtime::StateBackend::{Memory, RocksDb};
use flow_testkit::{Case, PipelineHarness, Process, Scratch};

fn check(file: &str, count: usize, harness: impl Fn(PipelineHarness) -> PipelineHarness) -> Fallible {
    let path = format!("{}/tests/cases/{}.jsonl", env!("CARGO_MANIFEST_DIR"), file.replace('_', "-"));
    assert_eq!(
        Case::run_all(path, &flow_cli::connectors(), |seed| harness(PipelineHarness::new(seed)))?,
        count
    );
    Ok(())
}

macro_rules! files {
    (restored from $backend:expr; $($file:ident: $count:literal),*) => {$(
        mod $file {
            use super::*;

            #[test]
            fn with_one_and_three_workers_on_both_backends() -> Fallible {
                let mut setups = [(1, Memory), (3, Memory), (1, RocksDb), (3, RocksDb)].into_iter();
                setups.try_for_each(|(workers, state)| check(stringify!($file), $count, |harness| harness.workers(workers..=workers).state(state)))
            }

            #[test]
            fn restored_between_every_two_rows() -> Fallible {
                check(stringify!($file), $count, |harness| harness.workers(1..=2).state($backend).restore_after_every_row())
            }

            #[test]
            fn through_crashes() -> Fallible {
                check(stringify!($file), $count, |harness| harness.workers(1..=3).crashes(3))
            }
        }
    )*};
}

files!(restored from RocksDb; windows: 120, joins: 86, expressions: 36, inputs: 29, patterns: 358, defaults: 7, reported: 17);
files!(restored from RocksDb; sql_changelog: 22);
// Both backends hold the same bytes, and opening RocksDB for each step of each restore would take minutes.
files!(restored from Memory; sql_functions: 48, sql_joins: 30, sql_overflow: 2, sql_patterns: 18, sql_refused: 22);
files!(restored from Memory; sql_relational: 43, sql_types: 43, sql_windows: 39);

#[test]
fn the_json_schema_accepts_every_valid_document_and_refuses_a_misspelt_key() -> Fallible {
    let schema = Process::run(&mut crate::job::flow(&Scratch::new()?, "schema"))?.stdout;
    let schema = flow_format::engine::compile_json_schema(&serde_json::from_str(&schema)?)?;
    let mut checked = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"))? {
        for line in std::fs::read_to_string(file?.path())?.lines() {
            let mut case: serde_json::Value = serde_json::from_str(line)?;
            if case["fails"]["status"] != 2 && case["pipeline"].is_object() {
                schema.validate(&case["pipeline"]).map_err(|fault| format!("{}: {fault}", case["name"]))?;
                case["pipeline"]["computations"]["new"] =
                    serde_json::json!({ "from": "in", "wehre": "true" });
                assert!(!schema.is_valid(&case["pipeline"]));
                checked += 1;
            }
        }
    }
    assert_eq!(checked, 637);
    Ok(())
}

//! The cases in `tests/cases`, through the code of `flow test`. Their expected rows were computed by Apache Flink
//! 2.3.0 or, where Flink has no such operator or reads no such file, by a second implementation of the rules.

use flow_core::Fallible;
use flow_runtime::StateBackend::{Memory, RocksDb};
use flow_testkit::{Case, PipelineHarness};

fn check(file: &str, count: usize, harness: impl Fn(PipelineHarness) -> PipelineHarness) -> Fallible {
    let (cases, registry) = (
        Case::load(format!("{}/tests/cases/{file}.jsonl", env!("CARGO_MANIFEST_DIR")))?,
        flow_cli::connectors(),
    );
    let failure = |(seed, case): (u64, &Case)| {
        case.run(&registry, &harness(PipelineHarness::new(seed)))
            .err()
            .map(|fault| format!("{}: {fault}", case.name()))
    };
    let failures: Vec<String> = (0..).zip(&cases).filter_map(failure).collect();
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
    assert_eq!(cases.len(), count);
    Ok(())
}

macro_rules! files {
    ($($file:ident: $count:literal),*) => {$(
        mod $file {
            use super::*;

            #[test]
            fn with_one_and_three_workers_on_both_backends() -> Fallible {
                let mut setups = [(1, Memory), (3, Memory), (1, RocksDb), (3, RocksDb)].into_iter();
                setups.try_for_each(|(workers, state)| check(stringify!($file), $count, |harness| harness.workers(workers..=workers).state(state)))
            }

            #[test]
            fn restored_between_every_two_rows_on_rocksdb() -> Fallible {
                check(stringify!($file), $count, |harness| harness.workers(1..=2).state(RocksDb).restore_after_every_row())
            }

            #[test]
            fn through_crashes() -> Fallible {
                check(stringify!($file), $count, |harness| harness.workers(1..=3).crashes(3))
            }
        }
    )*};
}

files!(windows: 120, joins: 86, expressions: 36, inputs: 29, patterns: 358);

//! `flow test`.

use flow_core::{Error, ErrorKind, Result};
use flow_spec::Registry;
use flow_testkit::{Case, PipelineHarness};

use crate::arguments::Test;
use crate::console::print;

#[derive(Debug, thiserror::Error)]
enum TestError {
    #[error("no case was found to run; check the files, and `--only`")]
    NoCases,
    #[error("{failed} of {all} cases failed")]
    Failed { failed: usize, all: usize },
    #[error("no case has a row to read, so no crash came in the middle of one")]
    NothingToCrash,
}

pub(crate) fn test(arguments: &Test, registry: &Registry) -> Result<()> {
    let mut cases = Vec::new();
    for file in &arguments.files {
        let is_wanted = |case: &Case| arguments.only.as_ref().is_none_or(|text| case.name().contains(text));
        cases.extend(Case::load(file)?.into_iter().filter(is_wanted).map(|case| (file.display(), case)));
    }
    if cases.is_empty() {
        return Err(Error::invalid(TestError::NoCases));
    }
    let workers = usize::from(arguments.workers);
    let (harness, mut failed) = (
        PipelineHarness::new(arguments.seed).workers(workers..=workers).crashes(arguments.crashes.into()),
        0,
    );
    let mut resumed = 0;
    for (file, case) in &cases {
        let outcome = case.run_counting(registry, &harness);
        failed += usize::from(outcome.is_err());
        // The status must tell of failures even if nobody reads on.
        let _ = match outcome {
            Ok(Some(runs)) if arguments.crashes > 0 => {
                resumed += runs.resumed_mid_job;
                let crashes =
                    format!("crashes: {}, resumed from the middle: {}", runs.crashes, runs.resumed_mid_job);
                print(format_args!("ok     {file}: {} ({crashes})", case.name()))
            }
            Ok(runs) => {
                // A case that is meant to fail has no middle to resume from.
                resumed += usize::from(runs.is_none());
                print(format_args!("ok     {file}: {}", case.name()))
            }
            Err(fault) => print(format_args!(
                "FAILED {file}: {}\n    {}",
                case.name(),
                fault.to_string().replace('\n', "\n    ")
            )),
        };
    }
    match failed {
        0 if arguments.crashes > 0 && resumed == 0 => {
            Err(Error::new(ErrorKind::Failed, TestError::NothingToCrash))
        }
        0 => print(format_args!("{} passed", cases.len())),
        _ => Err(Error::new(ErrorKind::Failed, TestError::Failed { failed, all: cases.len() })),
    }
}

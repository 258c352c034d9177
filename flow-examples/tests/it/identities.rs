//! Identity events through the Meta connector's validation, and into a pattern.

use flow_core::Fallible;
use flow_testkit::{Case, PipelineHarness};

#[test]
fn the_documents_cases_pass() -> Fallible {
    let cases = Case::load(crate::pipeline("short-lived-roles.test.yaml"))?;
    assert_eq!(cases.len(), 2);
    cases.iter().try_for_each(|case| case.run(&flow_cli::connectors(), &PipelineHarness::new(0)))
}

//! Identity events through the Meta connector's validation, and into a pattern.

use flow_core::Fallible;
use flow_testkit::{Case, PipelineHarness};

#[test]
fn the_documents_cases_pass() -> Fallible {
    let cases = crate::pipeline("short-lived-roles.test.yaml");
    assert_eq!(Case::run_all(cases, &flow_cli::connectors(), PipelineHarness::new)?, 2);
    Ok(())
}

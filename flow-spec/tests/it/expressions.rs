//! What the conformance cases leave out.

use flow_core::Fallible;
use flow_spec::Registry;
use flow_testkit::{Case, PipelineHarness};

#[test]
fn the_cases_of_documents_pass_through_crashes() -> Fallible {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/documents.yaml");
    let harness = |seed| PipelineHarness::new(seed).workers(1..=3).crashes(2);
    assert_ne!(Case::run_all(cases, &Registry::new(), harness)?, 0);
    Case::run_all(cases, &Registry::new(), |seed| PipelineHarness::new(seed).restore_after_every_row())?;
    Ok(())
}

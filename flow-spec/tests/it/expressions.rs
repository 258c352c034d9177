//! What the conformance cases leave out.

use flow_core::Fallible;
use flow_spec::Registry;
use flow_testkit::{Case, PipelineHarness};

#[test]
fn the_cases_of_documents_pass_through_crashes() -> Fallible {
    let cases = Case::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/documents.yaml"))?;
    assert_ne!(cases.len(), 0);
    for case in cases {
        case.run(&Registry::new(), &PipelineHarness::new(1).workers(1..=3).crashes(2))
            .map_err(|fault| format!("{}: {fault}", case.name()))?;
    }
    Ok(())
}

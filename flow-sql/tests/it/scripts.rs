//! What the conformance cases leave out, as cases of our own.

use flow_core::{Fallible, Row};
use flow_testkit::{Case, PipelineHarness, Registry};

#[test]
fn own_cases_pass_through_crashes_and_restores() -> Fallible {
    let mask = flow_expr::Function::scalar("mask(card string required) -> string", |of: &Row| {
        Ok(format!("**{}", &of.get::<&str>("card")?[2..]))
    })?;
    let parts = flow_expr::Function::table("parts(text string required) -> string", |of, items| {
        of.get::<&str>("text")?.split('-').try_for_each(|part| items.push(part))
    })?;
    let (path, registry) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases.yaml"),
        Registry::new().sql_function(mask).sql_function(parts),
    );
    assert_eq!(
        Case::run_all(path, &registry, |seed| PipelineHarness::new(seed).workers(1..=3).crashes(3))?,
        16
    );
    Case::run_all(path, &registry, |seed| PipelineHarness::new(seed).workers(1..=2).restore_after_every_row())
        .map(drop)
}

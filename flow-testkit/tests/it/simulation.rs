//! A few hundred seeds of the simulation; `cargo xtask simulate` runs more.

use flow_core::Fallible;
use flow_testkit::simulation::check_seed;

#[test]
fn no_seed_loses_or_repeats_a_row() -> Fallible {
    let (seeds, mut starts) = (flow_testkit::seeds(300), 0);
    for seed in seeds.clone() {
        starts += check_seed(seed)
            .map_err(|fault| format!("seed {seed} fails (replay it with FLOW_SEED={seed}): {fault}"))?;
    }
    assert!(
        seeds.end - seeds.start == 1 || starts > 4 * seeds.count(),
        "faults hardly struck: {starts} starts"
    );
    Ok(())
}

#[test]
fn a_seed_replays() -> Fallible {
    (0..10).try_for_each(|seed| {
        assert_eq!(check_seed(seed)?, check_seed(seed)?);
        Ok(())
    })
}

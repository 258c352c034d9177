//! A few hundred seeds of the simulation; `cargo xtask simulate` runs more.

use flow_core::Fallible;
use flow_testkit::simulation::check_seed;

#[test]
fn no_seed_loses_or_repeats_a_row() -> Fallible {
    let chosen = std::env::var("FLOW_SEED").ok().map(|seed| seed.parse::<u64>()).transpose()?;
    let (seeds, mut starts) = (chosen.map_or(0..300, |seed| seed..seed + 1), 0);
    for seed in seeds.clone() {
        starts += check_seed(seed)
            .map_err(|fault| format!("seed {seed} fails (replay it with FLOW_SEED={seed}): {fault}"))?;
    }
    assert!(chosen.is_some() || starts > 4 * seeds.count(), "faults hardly struck: {starts} starts");
    Ok(())
}

#[test]
fn a_seed_replays() -> Fallible {
    (0..10).try_for_each(|seed| {
        assert_eq!(check_seed(seed)?, check_seed(seed)?);
        Ok(())
    })
}

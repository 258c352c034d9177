//! A few hundred seeds of the simulation; `cargo xtask simulate` runs more.

use flow_core::Fallible;
use flow_runtime::Pipeline;
use flow_testkit::simulation::{
    Job, MovingBug, check_job, check_moves, check_seed, check_seed_with_planted_bug,
};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions};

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
fn a_bug_planted_in_any_of_the_jobs_is_found_by_most_seeds() {
    for job in Job::ALL {
        let faults = (0..10).filter_map(|seed| check_seed_with_planted_bug(job, seed).err());
        let found = faults.filter(|fault| fault.to_string().contains("missing")).count();
        assert!(found > 5, "only {found} of 10 seeds found the bug in {job:?}");
    }
}

#[test]
fn jobs_do_move_and_a_bug_planted_in_savepoints_or_in_changes_of_size_is_found() -> Fallible {
    let moves = (0..10).map(|seed| check_moves(Job::Windows, seed, None)).sum::<Fallible<usize>>()?;
    assert!(moves >= 5, "10 seeds moved their job only {moves} times");
    for bug in [MovingBug::NoDrain, MovingBug::NoFilter] {
        let faults = (0..40).filter_map(|seed| check_moves(Job::Windows, seed, Some(bug)).err());
        let found = faults.filter(|fault| {
            fault.to_string().contains("unexpected") || fault.to_string().contains("missing")
        });
        assert!(found.take(2).count() == 2, "hardly any seed found {bug:?}");
    }
    Ok(())
}

#[test]
fn a_seed_replays() -> Fallible {
    (0..10).try_for_each(|seed| {
        assert_eq!(check_seed(seed)?, check_seed(seed)?);
        Ok(())
    })
}

#[test]
fn even_a_job_of_two_rows_is_crashed_in_its_middle_and_one_of_none_fails_the_test() -> Fallible {
    let job = |rows| {
        let flow = Pipeline::new("job");
        flow.source("in", TestSource::new(0..rows)).sink("out", TestSink::new());
        flow
    };
    for seed in 0..50 {
        let runs = PipelineHarness::new(seed).crashes(5).run(job(2))?;
        assert!((1..=runs.crashes).contains(&runs.resumed_mid_job), "{runs:?}");
    }
    assert_mentions(PipelineHarness::new(0).crashes(5).run(job(0)).unwrap_err(), &["proves nothing"]);
    Ok(())
}

/// This seed leaves a long list of pending work with a sink whose commits often fail.
#[test]
fn a_restart_gets_through_much_pending_work_of_a_flaky_sink() -> Fallible {
    let starts = check_job(Job::Joins, 29_060)?;
    assert!(starts < 100, "the job was started {starts} times");
    Ok(())
}

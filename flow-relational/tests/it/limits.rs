//! Times to live, conflicts, and a key with very many records.

use flow_core::{Fallible, Span};
use flow_operators::{JoinKind, Side};
use flow_relational::{
    Change, GroupAggregate, OnConflict, RegularJoin, RegularJoinOperator, Reversible, Settle,
};
use flow_testkit::{OperatorHarness, assert_mentions};

#[test]
fn a_group_that_is_left_alone_is_forgotten_and_one_that_is_not_stays() -> Fallible {
    let mut harness = OperatorHarness::new(|setup| {
        let count = Reversible::new(setup, "count", |count: &mut i64, (): &(), sign| *count += sign)?;
        GroupAggregate::new(setup, count, Some(Span::millis(100)))
    })?;
    for now in [0, 90, 180, 281] {
        harness.advance_clock(now)?;
        harness.push(7_u8, 0, Change::insert(()))?;
    }
    let added = harness.output().values().into_iter().filter(|change| change.kind.adds());
    assert_eq!(added.map(|change| change.record.1).collect::<Vec<_>>(), [1, 2, 3, 1]);
    harness.advance_clock(400)?;
    assert_eq!(harness.keys()?, []);
    Ok(())
}

#[test]
fn each_side_of_a_join_has_its_own_time_to_live() -> Fallible {
    let join = RegularJoin::<u8, u8>::new(JoinKind::Inner).ttl(Some(Span::millis(100)), None);
    let mut harness = OperatorHarness::new(move |setup| {
        RegularJoinOperator::new(setup, join.clone(), |left, right| Ok(left.copied().zip(right.copied())))
    })?;
    for (now, record) in
        [(0, Side::Left(1)), (50, Side::Right(1)), (150, Side::Right(2)), (900, Side::Left(2))]
    {
        harness.advance_clock(now)?;
        harness.push((), 0, Change::insert(record))?;
    }
    harness.output().map(|change| change.record).assert_unordered([(1, 1), (2, 1), (2, 2)]);
    Ok(())
}

#[test]
fn a_record_with_very_many_partners_meets_them_in_turns_and_later_changes_wait() -> Fallible {
    let create = |setup: &mut flow_core::Setup<_>| {
        RegularJoinOperator::new(setup, RegularJoin::<u32, u32>::new(JoinKind::Inner), |_, right| {
            Ok(right.copied())
        })
    };
    let mut harness = OperatorHarness::new(create)?;
    (0..20_000).try_for_each(|partner| harness.push((), 0, Change::insert(Side::Right(partner))))?;
    harness.push((), 0, Change::insert(Side::Left(0)))?;
    harness.push((), 0, Change::delete(Side::Right(19_999)))?;
    let first_turn = harness.take_output().values();
    assert!((1..10_000).contains(&first_turn.len()), "{}", first_turn.len());

    let mut harness = OperatorHarness::builder(create).restore(&harness.snapshot()?).build()?;
    harness.end_input()?;
    let mut all = [first_turn, harness.take_output().values()].concat();
    assert_eq!(all.pop(), Some(Change::delete(19_999)));
    all.sort_by_key(|change| change.record);
    assert_eq!(all, (0..20_000).map(Change::insert).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_conflict_fails_only_if_it_outlasts_the_watermark() -> Fallible {
    let mut harness = OperatorHarness::new(|setup| Settle::new(setup, OnConflict::Fail, None))?;
    [Change::insert(1), Change::insert(2), Change::delete(1)]
        .into_iter()
        .try_for_each(|change| harness.push(7_u8, 10, change))?;
    harness.advance_watermark(20)?;
    harness.push(7, 30, Change::insert(3))?;
    assert_mentions(harness.advance_watermark(40).unwrap_err(), &["2 rows have the key", "ON CONFLICT"]);
    Ok(())
}

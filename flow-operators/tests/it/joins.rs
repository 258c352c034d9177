//! Joins and deduplication.

use flow_core::{Fallible, Span};
use flow_operators::{Dedupe, Join, JoinKind, JoinOperator, Side};
use flow_testkit::{OperatorHarness, Random, for_seeds};

use crate::{Arrival, arrivals, run};

type Pair = (Option<usize>, Option<usize>);

fn is_left(id: usize) -> bool {
    id % 5 < 2
}

fn is_on_time(arrival: &Arrival) -> bool {
    arrival.time >= arrival.watermark
}

fn passes(left: usize, right: usize) -> bool {
    !(left + right).is_multiple_of(4)
}

/// Checks `join` against `model`, which gets the left records that are not late, and all right ones.
fn check(
    join: Join<usize, usize>,
    random: &mut Random,
    model: impl Fn(&[Arrival], &[Arrival]) -> Vec<(i64, Pair)>,
) -> Fallible {
    let arrivals = arrivals(random);
    let late: Vec<_> = arrivals.iter().filter(|arrival| !is_on_time(arrival)).collect();
    let (mut lefts, rights): (Vec<Arrival>, Vec<_>) =
        arrivals.iter().partition(|arrival| is_left(arrival.id));
    lefts.retain(is_on_time);
    let join = join.filter(|left, right| Ok(passes(*left, *right)));
    let create = move |setup: &mut flow_core::Setup<JoinOperator<i64, usize, usize, Pair>>| {
        JoinOperator::new(setup, join.clone(), |left: Option<&usize>, right: Option<&usize>| {
            Ok((left.copied(), right.copied()))
        })
    };
    let side = |id| if is_left(id) { Side::Left(id) } else { Side::Right(id) };
    let (pairs, late_ids) = run(create, (&arrivals, side), &["late.left", "late.right"], random)?;
    flow_testkit::TestOutput::from(
        pairs.messages().iter().map(|pair| (pair.time.as_millis(), pair.value)).collect::<Vec<_>>(),
    )
    .assert_unordered(model(&lefts, &rights));
    late_ids.assert_values(late.iter().map(|arrival| arrival.id));
    Ok(())
}

#[test]
fn interval_joins_follow_the_model() {
    for_seeds(300, |random| {
        let (lower, kind) = (
            random.number(-15..=10),
            random.pick(&[JoinKind::Inner, JoinKind::Left, JoinKind::Right, JoinKind::Full]),
        );
        let upper = lower + random.number(0..=15);
        let meet = |left: &Arrival, right: &Arrival| {
            left.key == right.key
                && (lower..=upper).contains(&(right.time - left.time))
                && passes(left.id, right.id)
        };
        check(Join::between(Span::millis(lower), Span::millis(upper)).kind(kind), random, |lefts, rights| {
            let rights: Vec<_> = rights.iter().copied().filter(is_on_time).collect();
            let pairs = lefts.iter().flat_map(|left| {
                rights
                    .iter()
                    .filter(|right| meet(left, right))
                    .map(|right| (left.time.max(right.time), (Some(left.id), Some(right.id))))
            });
            let lone_lefts = lefts.iter().filter(|left| {
                matches!(kind, JoinKind::Left | JoinKind::Full)
                    && !rights.iter().any(|right| meet(left, right))
            });
            let lone_rights = rights.iter().filter(|right| {
                matches!(kind, JoinKind::Right | JoinKind::Full)
                    && !lefts.iter().any(|left| meet(left, right))
            });
            pairs
                .chain(lone_lefts.map(|left| (left.time, (Some(left.id), None))))
                .chain(lone_rights.map(|right| (right.time, (None, Some(right.id)))))
                .collect()
        })
    });
}

#[test]
fn as_of_joins_follow_the_model() {
    for_seeds(300, |random| {
        let (ttl, kind) = (random.pick(&[1, 8, 1000]), random.pick(&[JoinKind::Inner, JoinKind::Left]));
        check(Join::as_of().kind(kind).ttl(Span::millis(ttl)), random, |lefts, rights| {
            let joined = |left: &Arrival| {
                let latest = rights
                    .iter()
                    .filter(|right| right.key == left.key && right.time <= left.time)
                    // A late version counts for the left records that were still waiting when it came.
                    .filter(|right| right.watermark <= left.time)
                    .max_by_key(|right| (right.time, right.id));
                let partner = latest
                    .filter(|right| left.time - right.time <= ttl && passes(left.id, right.id))
                    .map(|right| right.id);
                (partner.is_some() || kind == JoinKind::Left).then_some((left.time, (Some(left.id), partner)))
            };
            lefts.iter().filter_map(joined).collect()
        })
    });
}

#[test]
fn an_outer_join_holds_its_watermark_for_unmatched_records() -> Fallible {
    let join = Join::<u8, u8>::between(Span::ZERO, Span::millis(10)).kind(JoinKind::Left);
    let mut harness = OperatorHarness::new(move |setup| {
        JoinOperator::new(setup, join.clone(), |left, _| Ok(left.copied()))
    })?;
    harness.push((), 5, Side::Left(1))?;
    [15, 16].into_iter().try_for_each(|time| harness.advance_watermark(time))?;
    harness.output().assert_timed([(5, Some(1))]);
    assert_eq!(harness.output().watermarks().iter().map(|time| time.as_millis()).collect::<Vec<_>>(), [5, 6]);
    Ok(())
}

#[test]
fn dedupe_follows_the_model() {
    for_seeds(200, |random| {
        let (arrivals, within) = (arrivals(random), random.number(1..=30));
        let mut in_order: Vec<_> =
            arrivals.iter().filter(|arrival| arrival.time >= arrival.watermark).collect();
        in_order.sort_by_key(|arrival| arrival.time);
        let mut passed: Vec<&Arrival> = Vec::new();
        for arrival in in_order {
            if passed
                .iter()
                .all(|earlier| earlier.key != arrival.key || arrival.time - earlier.time >= within)
            {
                passed.push(arrival);
            }
        }
        let (results, _) =
            run(move |setup| Dedupe::new(setup, Span::millis(within)), (&arrivals, |id| id), &[], random)?;
        results.assert_unordered(passed.iter().map(|arrival| arrival.id));
        Ok(())
    });
}

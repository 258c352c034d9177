//! After each change of a random changelog, an operator's result must be what its whole input gives.

use std::collections::BTreeMap;
use std::fmt::Debug;

use flow_core::{Computation, Fallible, Setup};
use flow_operators::{JoinKind, Side};
use flow_relational::{
    Change, GroupAggregate, Input, Multiset, Normalize, OnConflict, RegularJoin, RegularJoinOperator,
    Reversible, Settle, Top, TopN,
};
use flow_testkit::{OperatorHarness, Random, for_seeds};

/// A key and a value.
type Record = (u8, i64);

fn record(random: &mut Random) -> Record {
    (random.number(0..=2) as u8, random.number(0..=7))
}

/// Adds a record to `table`, or takes back the oldest copy of one.
fn change<T: Clone + PartialEq>(
    table: &mut Vec<T>,
    new: T,
    may_delete: bool,
    random: &mut Random,
) -> Change<T> {
    if may_delete && !table.is_empty() && random.chance(0.4) {
        let old = random.pick(table);
        table.iter().position(|own| *own == old).map(|place| table.remove(place));
        return Change::delete(old);
    }
    table.push(new.clone());
    Change::insert(new)
}

/// Gives the operator 60 inputs from `next`, each with the result that is then expected. Now and then it is restored from a snapshot.
fn check<C, U>(
    random: &mut Random,
    create: impl Fn(&mut Setup<C>) -> Fallible<C> + Clone + Send + Sync + 'static,
    mut next: impl FnMut(&mut Random) -> (u8, C::Input, Vec<U>),
) -> Fallible
where
    C: Computation<Key = u8, Output = Change<U>>,
    U: Clone + Ord + Debug + Send + 'static,
{
    let (mut harness, mut result) = (OperatorHarness::new(create.clone())?, Vec::new());
    for _ in 0..60 {
        let (key, input, mut expected) = next(random);
        harness.push(key, 0, input)?;
        for Change { kind, record } in harness.take_output().values() {
            match kind.adds() {
                true => result.push(record),
                false => drop(result.remove(
                    result.iter().position(|own| *own == record).ok_or("it took back what it never gave")?,
                )),
            }
        }
        result.sort();
        expected.sort();
        assert_eq!(result, expected);
        if random.chance(0.1) {
            harness = OperatorHarness::builder(create.clone()).restore(&harness.snapshot()?).build()?;
        }
    }
    Ok(())
}

/// In the order of arrival.
fn by_key(table: &[Record]) -> BTreeMap<u8, Vec<i64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    table.iter().for_each(|(key, value)| groups.entry(*key).or_default().push(*value));
    groups
}

#[test]
fn aggregates() {
    for_seeds(40, |random| {
        let create = |setup: &mut Setup<_>| {
            let sum = Reversible::new(setup, "sum", |sum: &mut i64, record: &Record, sign| {
                *sum += sign * record.1
            })?;
            let ends = (
                Multiset::min(setup, "min", |record: &Record| record.1)?,
                Multiset::max(setup, "max", |record: &Record| record.1)?,
            );
            let kinds = Multiset::count_distinct(setup, "kinds", |record: &Record| record.1)?;
            GroupAggregate::new(setup, ((sum, kinds), ends), None)
        };
        let mut table = Vec::new();
        check(random, create, |random| {
            let change = change(&mut table, record(random), true, random);
            let result = |(key, values): (u8, Vec<i64>)| {
                let kinds = std::collections::BTreeSet::from_iter(values.iter().copied());
                (
                    key,
                    (
                        (values.iter().sum(), kinds.len() as u64),
                        (kinds.first().copied(), kinds.last().copied()),
                    ),
                )
            };
            (change.record.0, change, by_key(&table).into_iter().map(result).collect())
        })
    });
}

#[test]
fn joins_of_every_kind() {
    use JoinKind::*;
    let are_partners = |left: &Record, right: &Record| left.0 == right.0 && left.1 <= right.1 && left.1 != 0;
    for_seeds(150, |random| {
        let kind = random.pick(&[Inner, Left, Right, Full, Semi, Anti]);
        let inputs = [(); 2].map(|()| random.pick(&[Input::Changes, Input::Inserts, Input::Unique]));
        let create = move |setup: &mut Setup<_>| {
            let join = RegularJoin::new(kind)
                .inputs(inputs[0], inputs[1])
                .filter(|left: &Record, right: &Record| Ok(left.1 <= right.1));
            let join = join.loners(|side| matches!(side, Side::Left((_, 0))));
            RegularJoinOperator::new(setup, join, |left, right| Ok(Some((left.copied(), right.copied()))))
        };
        let mut tables = [Vec::<Record>::new(), Vec::new()];
        check(random, create, |random| {
            let (side, new) = (random.size(0..=1), record(random));
            let change =
                match tables[side].iter().position(|old| inputs[side] == Input::Unique && old.0 == new.0) {
                    Some(old) => Change::delete(tables[side].remove(old)),
                    None => change(&mut tables[side], new, inputs[side] != Input::Inserts, random),
                };
            let ([lefts, rights], mut expected) = (&tables, Vec::new());
            for left in lefts {
                let partners: Vec<_> = rights
                    .iter()
                    .filter(|right| are_partners(left, right))
                    .map(|right| (Some(*left), Some(*right)))
                    .collect();
                expected.extend(
                    (kind.keeps_left() && partners.is_empty() != (kind == Semi))
                        .then_some((Some(*left), None)),
                );
                expected.extend(partners.into_iter().filter(|_| kind.gives_pairs()));
            }
            let alone = rights
                .iter()
                .filter(|right| kind.keeps_right() && !lefts.iter().any(|left| are_partners(left, right)));
            expected.extend(alone.map(|right| (None, Some(*right))));
            (change.record.0, change.map(if side == 0 { Side::Left } else { Side::Right }), expected)
        })
    });
}

#[test]
fn top_n() {
    for_seeds(200, |random| {
        let (count, [is_numbered, takes_back, latest_first]) =
            (random.size(1..=4), [(); 3].map(|()| random.chance(0.5)));
        let skipped = if random.chance(0.3) { random.size(0..=count - 1) } else { 0 };
        let top = Top::least(count as u64, |record: &Record| record.1 / 2).skipping(skipped as u64);
        let top = top.numbered(is_numbered).retracting(takes_back).latest_first(latest_first);
        let mut table = Vec::new();
        check(
            random,
            move |setup| TopN::new(setup, top.clone()),
            |random| {
                let change = change(&mut table, record(random), takes_back, random);
                let best = |(key, mut values): (u8, Vec<i64>)| {
                    if latest_first {
                        values.reverse();
                    }
                    values.sort_by_key(|value| value / 2);
                    values
                        .into_iter()
                        .zip(1..)
                        .take(count)
                        .skip(skipped)
                        .map(move |(value, rank)| ((key, value), if is_numbered { rank } else { 0 }))
                };
                (change.record.0, change, by_key(&table).into_iter().flat_map(best).collect())
            },
        )
    });
}

#[test]
fn settling() {
    for_seeds(40, |random| {
        let (on_conflict, mut table) =
            (random.pick(&[OnConflict::KeepFirst, OnConflict::KeepLast]), Vec::new());
        check(
            random,
            move |setup| Settle::new(setup, on_conflict, None),
            |random| {
                let change = change(&mut table, record(random), true, random);
                let kept = |(key, values): (u8, Vec<i64>)| {
                    (key, values[if on_conflict == OnConflict::KeepFirst { 0 } else { values.len() - 1 }])
                };
                (change.record.0, change, by_key(&table).into_iter().map(kept).collect())
            },
        )
    });
}

#[test]
fn upserts() {
    for_seeds(20, |random| {
        let mut table = BTreeMap::new();
        check(
            random,
            |setup| Normalize::new(setup, None),
            |random| {
                let (new, is_kept) = (record(random), random.chance(0.7));
                if is_kept {
                    table.insert(new.0, new)
                } else {
                    table.remove(&new.0)
                };
                (new.0, is_kept.then_some(new), table.values().copied().collect())
            },
        )
    });
}

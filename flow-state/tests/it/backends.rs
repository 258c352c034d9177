//! Both backends against a model, through eviction, snapshots and restores into each other.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Computation, Context, Fallible, MapState, Setup, Timer, Timestamp, ValueState};
use flow_state::StateBackend::{Memory, RocksDb};
use flow_testkit::{OperatorHarness, for_seeds};

/// Adds to a key's total and sets a timer, which emits the total and clears it.
struct Totals(ValueState<i64>);

impl Totals {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self(setup.value("total")?))
    }
}

impl Computation for Totals {
    type Key = i64;
    type Input = i64;
    type Output = (i64, i64, Option<i64>);

    fn on_message(&mut self, trigger: i64, ctx: &mut Context<Self>) -> Fallible {
        *self.0.or_default(ctx) += trigger;
        ctx.set_timer(Timestamp::from_millis(trigger));
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let fired = (timer.trigger().as_millis(), ctx.key()?, self.0.take(ctx));
        ctx.emit(fired);
        Ok(())
    }
}

#[test]
fn state_and_timers_follow_a_model_and_leave_nothing_behind() {
    for_seeds(12, |random| {
        let (mut totals, mut timers, mut watermark) = (BTreeMap::new(), BTreeSet::new(), 0);
        let mut harness = OperatorHarness::builder(Totals::new).state(RocksDb).build()?;
        // Many keys under few times are read in order when they fire, and few under many are not.
        let (keys, step) = random.pick(&[(20, 1), (2000, 50)]);
        for round in 0..=20 {
            for _ in 0..random.size(0..=400) {
                let (key, trigger) =
                    (random.number(0..=keys), (watermark / step + random.number(1..=100 / step)) * step);
                harness.push(key, watermark, trigger)?;
                *totals.entry(key).or_insert(0) += trigger;
                timers.insert((trigger, key));
            }
            match random.size(0..=3) {
                0 => {
                    harness = OperatorHarness::builder(Totals::new)
                        .state(random.pick(&[Memory, RocksDb]))
                        .restore(&harness.snapshot()?)
                        .build()?
                }
                1 => harness.evict().and_then(|()| harness.snapshot()).map(drop)?,
                2 => harness.evict()?,
                _ => {}
            }
            watermark += if round == 20 { 1000 } else { random.number(0..=30) };
            harness.advance_watermark(watermark)?;
            let (fired, due) = (harness.take_output(), timers.extract_if(..(watermark + 1, 0), |_| true));
            assert!(fired.values().is_sorted_by_key(|(trigger, ..)| *trigger));
            fired.assert_unordered(due.map(|(trigger, key)| (trigger, key, totals.remove(&key))));
        }
        assert_eq!(harness.keys()?, []);
        Ok(())
    });
}

#[test]
fn keys_that_come_and_go_leave_nothing_dead_in_checkpoints() -> Fallible {
    const KEYS: i64 = 25_000;
    const LAST: i64 = 1000;
    for backend in [Memory, RocksDb] {
        let mut harness = OperatorHarness::builder(Totals::new).state(backend).build()?;
        harness.push(-1, 0, LAST)?;
        let mut snapshots = Vec::new();
        for round in 1..=4 {
            harness.advance_watermark(round - 1)?;
            (0..KEYS).try_for_each(|key| harness.push(round * KEYS + key, round, round))?;
            snapshots.push(harness.snapshot()?);
        }
        let (first, last) = (snapshots[0].bytes(), snapshots[3].bytes());
        assert!(last < first + first / 4, "{backend:?} grew from {first} to {last} bytes");

        // One that newer stores have replaced is whole too, with the key that never changed.
        for (round, snapshot) in (1..).zip(&snapshots).skip(2) {
            let mut restored =
                OperatorHarness::builder(Totals::new).state(backend).restore(snapshot).build()?;
            restored.advance_watermark(LAST)?;
            let passing = (0..KEYS).map(|key| (round, round * KEYS + key, Some(round)));
            restored.output().assert_unordered(passing.chain([(LAST, -1, Some(LAST))]));
        }
    }
    Ok(())
}

struct Growing(MapState<u32, u32>);

impl Computation for Growing {
    type Key = ();
    type Input = std::ops::Range<u32>;
    type Output = usize;

    fn on_message(&mut self, mut numbers: Self::Input, ctx: &mut Context<Self>) -> Fallible {
        numbers.try_for_each(|number| self.0.insert(ctx, number, number).map(drop))?;
        ctx.emit(self.0.len(ctx));
        Ok(())
    }
}

#[test]
fn adding_to_a_map_of_a_million_entries_does_not_rewrite_it() -> Fallible {
    let mut harness = OperatorHarness::new(|setup| Ok(Growing(setup.map("map")?)))?;
    harness.push((), 0, 0..1_000_000)?;
    let before = harness.snapshot()?.bytes();
    harness.evict()?;
    harness.push((), 0, 1_000_000..1_000_001)?;
    let added = harness.snapshot()?.bytes() - before;
    harness.output().assert_values([1_000_000, 1_000_001]);
    assert!(0 < added && added < before / 50, "{added} bytes were added to {before}");
    Ok(())
}

//! State that messages add to without reading it.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Computation, Context, Fallible, MapState, Merge, Setup, Span, Timer, Timestamp};
use flow_state::StateBackend::{Memory, RocksDb};
use flow_state::{Emitted, KeyedProcessor, ProcessorSnapshot};
use flow_testkit::{OperatorHarness, assert_mentions, for_seeds};

/// Collects a key's numbers under their times. The timer of a time emits those, in the order of their coming.
struct Lists(MapState<i64, Vec<i64>>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    /// How many numbers a message has found under its time.
    Before(usize),
    Fired(i64, i64, Vec<i64>),
}

impl Lists {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        let append = Merge::new(|earlier: &mut Vec<i64>, later| {
            earlier.extend(later);
            Ok(())
        });
        Ok(Self(setup.merging_map("lists", append)?))
    }
}

impl Computation for Lists {
    type Key = i64;
    type Input = (i64, i64);
    type Output = Seen;

    fn on_message(&mut self, (time, number): (i64, i64), ctx: &mut Context<Self>) -> Fallible {
        let list = self.0.or_insert_with(ctx, time, Vec::new)?;
        let before = list.len();
        list.push(number);
        ctx.emit(Seen::Before(before));
        ctx.set_timer(Timestamp::from_millis(time));
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let time = timer.trigger().as_millis();
        let fired = Seen::Fired(time, ctx.key()?, self.0.remove(ctx, &time)?.unwrap_or_default());
        ctx.emit(fired);
        Ok(())
    }
}

#[test]
fn parts_join_in_order_through_evictions_snapshots_and_restores() {
    for_seeds(16, |random| {
        let (mut model, mut watermark, mut number) = (BTreeMap::<_, Vec<_>>::new(), 0, 0);
        let mut harness =
            OperatorHarness::builder(Lists::new).state(random.pick(&[Memory, RocksDb])).build()?;
        // Two keys with many times have maps in pages.
        let (keys, step) = random.pick(&[(1, 1), (20, 10), (500, 100)]);
        for round in 0..=24 {
            for _ in 0..random.size(0..=200) {
                let (key, time) =
                    (random.number(0..=keys), (watermark / step + random.number(1..=200 / step)) * step);
                number += 1;
                harness.push(key, watermark, (time, number))?;
                model.entry((time, key)).or_default().push(number);
            }
            match random.size(0..=5) {
                0 => {
                    let builder = OperatorHarness::builder(Lists::new).state(random.pick(&[Memory, RocksDb]));
                    harness = builder.restore(&harness.snapshot()?).build()?;
                }
                1 => drop(harness.snapshot()?),
                2..=4 => harness.evict()?,
                _ => {}
            }
            watermark += if round == 24 { 1000 } else { random.pick(&[0, 0, 5, 40]) };
            harness.advance_watermark(watermark)?;
            let fired =
                harness.take_output().values().into_iter().filter(|seen| matches!(seen, Seen::Fired(..)));
            let due = model.extract_if(..(watermark + 1, 0), |_, _| true);
            let mut fired: Vec<_> = fired.collect();
            fired.sort();
            assert_eq!(fired, Vec::from_iter(due.map(|((time, key), list)| Seen::Fired(time, key, list))));
        }
        assert_eq!(harness.keys()?, []);
        Ok(())
    });
}

#[test]
fn a_key_is_seldom_read_but_often_enough_to_bound_its_parts() -> Fallible {
    let mut harness = OperatorHarness::builder(Lists::new).state(Memory).build()?;
    for number in 0..=128 {
        harness.push(7, 0, (10, number))?;
        harness.evict()?;
    }
    let reads = harness.take_output().values().into_iter().filter(|seen| *seen != Seen::Before(0));
    assert_eq!(reads.count(), 2);
    assert_eq!(harness.state("lists", 7)?, Some(BTreeMap::from([(10, Vec::from_iter(0..=128))])));
    Ok(())
}

#[test]
fn keys_that_fit_in_memory_are_read_after_a_restore() -> Fallible {
    let mut harness = OperatorHarness::new(Lists::new)?;
    harness.push(7, 0, (10, 1))?;
    let mut restored = OperatorHarness::builder(Lists::new).restore(&harness.snapshot()?).build()?;
    restored.push(7, 0, (10, 2))?;
    restored.output().assert_values([Seen::Before(1)]);
    Ok(())
}

#[test]
fn parts_are_refused_by_a_state_that_cannot_join_them() -> Fallible {
    let mut harness = OperatorHarness::new(Lists::new)?;
    for number in 0..4 {
        harness.push(7, 0, (10, number))?;
        harness.evict()?;
    }
    let plain = OperatorHarness::builder(|setup| Ok(Lists(setup.map("lists")?)));
    let refusal = plain.restore(&harness.snapshot()?).build().err().ok_or("it was restored")?;
    assert_mentions(&refusal, &["`lists`", "key 7", "in parts", "merging_map"]);
    Ok(())
}

/// Each message sets the same timer, which holds the watermark at the message's time.
struct Holding(MapState<(), ()>, flow_core::TimerStream);

impl Computation for Holding {
    type Key = i64;
    type Input = ();
    type Output = Timestamp;

    fn on_message(&mut self, (): (), ctx: &mut Context<Self>) -> Fallible {
        let time = ctx.time();
        self.1.set_with_event_time(ctx, Timestamp::from_millis(100), time);
        Ok(self.0.insert(ctx, (), ()).map(drop)?)
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(ctx.time());
        Ok(())
    }
}

#[test]
fn a_timer_that_several_parts_have_fires_once_and_lets_the_watermark_go() -> Fallible {
    let mut harness = OperatorHarness::new(|setup| {
        let timers = setup.timers("held", flow_core::TimeDomain::EventTime)?;
        Ok(Holding(setup.merging_map("seen", Merge::new(|(), ()| Ok(())))?, timers))
    })?;
    for time in [30, 20, 40] {
        harness.push(7, time, ())?;
        harness.evict()?;
    }
    harness.advance_watermark(200)?;
    harness.output().assert_values([Timestamp::from_millis(20)]);
    assert_eq!(harness.output().watermarks().last(), Some(&Timestamp::from_millis(200)));
    Ok(())
}

/// Each was saved after the numbers 0 to 3 had come for the keys 0 to 9 and the time 10, with an eviction after each number.
#[test]
fn the_samples_of_version_2_open() -> Fallible {
    for name in ["parts-rocksdb-2", "parts-runs-2"] {
        let sample = ProcessorSnapshot::load(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR")))?;
        let mut processor =
            KeyedProcessor::builder(Lists::new).restore(&sample.ok_or("it is missing")?).open()?;
        let mut fired = BTreeSet::new();
        processor.advance_watermark(Timestamp::default() + Span::millis(10), |emitted| {
            if let Emitted::Output(message) = emitted {
                fired.insert(message.value);
            }
            Ok(())
        })?;
        assert_eq!(fired, (0..10).map(|key| Seen::Fired(10, key, vec![0, 1, 2, 3])).collect());
    }
    Ok(())
}

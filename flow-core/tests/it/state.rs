//! The kinds of keyed state.

use std::collections::BTreeMap;

use flow_core::{
    Computation, Context, Fallible, ListState, MapState, Proto, ReducingState, Setup, Span, StateName,
    TimeDomain, ValueState,
};
use flow_testkit::{OperatorHarness, assert_mentions, for_seeds};

#[derive(Clone, Copy)]
enum Change {
    Insert(u16, u16),
    Remove(u16),
    PopFirst,
    Clear,
    Look(u16),
}

type Seen = (usize, Option<u16>, Option<u16>, Option<u16>, Vec<u16>);

struct Sorted(MapState<u16, u16>);

impl Computation for Sorted {
    type Key = u8;
    type Input = Change;
    type Output = Seen;

    fn on_message(&mut self, change: Change, ctx: &mut Context<Self>) -> Fallible {
        match change {
            Change::Insert(key, value) => drop(self.0.insert(ctx, key, value)?),
            Change::Remove(key) => drop(self.0.remove(ctx, &key)?),
            Change::PopFirst => drop(self.0.pop_first_if(ctx, |_| true)?),
            Change::Clear => self.0.clear(ctx),
            Change::Look(key) => {
                let mut range = Vec::new();
                self.0.for_each(ctx, key..key + 150, |_, value| range.push(*value))?;
                let (floor, ceiling) = (
                    self.0.floor(ctx, &key)?.map(|(key, _)| *key),
                    self.0.ceiling(ctx, &key)?.map(|(key, _)| *key),
                );
                let seen = (self.0.len(ctx), self.0.get(ctx, &key)?.copied(), floor, ceiling, range);
                ctx.emit(seen);
            }
        }
        Ok(())
    }
}

#[test]
fn map_state_behaves_as_a_sorted_map_through_paging_and_eviction() {
    for_seeds(30, |random| {
        let (mut harness, mut model) =
            (OperatorHarness::new(|setup| Ok(Sorted(setup.map("map")?)))?, BTreeMap::new());
        for step in 0..1500 {
            let key = random.number(0..=600) as u16;
            let change = match random.size(0..=999) {
                0 => Change::Clear,
                1..550 => Change::Insert(key, step),
                550..700 => Change::Remove(key),
                700..800 => Change::PopFirst,
                _ => Change::Look(key),
            };
            harness.push(1, 0, change)?;
            match change {
                Change::Insert(key, value) => drop(model.insert(key, value)),
                Change::Remove(key) => drop(model.remove(&key)),
                Change::PopFirst => drop(model.pop_first()),
                Change::Clear => model.clear(),
                Change::Look(key) => {
                    let (floor, ceiling) = (
                        model.range(..=key).next_back().map(|(key, _)| *key),
                        model.range(key..).next().map(|(key, _)| *key),
                    );
                    let range = model.range(key..key + 150).map(|(_, value)| *value).collect();
                    harness.take_output().assert_values([(
                        model.len(),
                        model.get(&key).copied(),
                        floor,
                        ceiling,
                        range,
                    )]);
                }
            }
            if random.chance(0.02) {
                harness.evict()?;
            }
        }
        assert_eq!(harness.state("map", 1)?.unwrap_or_else(BTreeMap::new), model);
        Ok(())
    });
}

#[derive(Clone, PartialEq, prost::Message)]
struct Latest {
    #[prost(uint64, tag = "1")]
    number: u64,
}

struct Every {
    last_two: ListState<u64>,
    total: ReducingState<u64>,
    latest: ValueState<Proto<Latest>>,
}

impl Computation for Every {
    type Key = u8;
    type Input = u64;
    type Output = (Vec<u64>, Option<u64>, Option<u64>);

    fn on_message(&mut self, number: u64, ctx: &mut Context<Self>) -> Fallible {
        self.last_two.push(ctx, number)?;
        if self.last_two.len(ctx) > 2 {
            self.last_two.pop_front(ctx)?;
        }
        self.total.add(ctx, number);
        let seen = (
            self.last_two.to_vec(ctx)?,
            self.total.get(ctx).copied(),
            self.latest.get(ctx).map(|latest| latest.number),
        );
        self.latest.set(ctx, Proto(Latest { number }));
        ctx.emit(seen);
        Ok(())
    }
}

fn every(total: StateName) -> impl Fn(&mut Setup<Every>) -> Fallible<Every> {
    move |setup| {
        Ok(Every {
            last_two: setup.list("last two")?,
            total: setup.reducing(total.clone(), |a, b| a + b)?,
            latest: setup.value("latest")?,
        })
    }
}

#[test]
fn lists_reductions_and_protobuf_are_kept_by_key() -> Fallible {
    let mut harness = OperatorHarness::new(every("total".into()))?;
    for (key, number) in [(1, 10), (2, 5), (1, 20), (1, 30)] {
        harness.push(key, 0, number)?;
        harness.evict()?;
    }
    harness.output().assert_values([
        (vec![10], Some(10), None),
        (vec![5], Some(5), None),
        (vec![10, 20], Some(30), Some(10)),
        (vec![20, 30], Some(60), Some(20)),
    ]);
    Ok(())
}

#[test]
fn state_expires_once_it_has_not_been_written_for_its_ttl() -> Fallible {
    for domain in [TimeDomain::EventTime, TimeDomain::WallClock] {
        let mut harness =
            OperatorHarness::new(every(StateName::new("total").ttl(Span::millis(100), domain)))?;
        for (time, number, total) in
            [(0, Some(1), Some(1)), (60, Some(2), Some(3)), (159, None, Some(3)), (160, None, None)]
        {
            harness.advance_watermark(time)?;
            harness.advance_clock(time)?;
            number.map_or(Ok(()), |number| harness.push(1, time, number))?;
            assert_eq!(harness.state::<u64>("total", 1)?, total, "at {time} in {domain:?}");
        }
    }
    Ok(())
}

#[test]
fn one_name_with_two_types_is_refused_at_registration() {
    let refused = OperatorHarness::new(|setup| {
        setup.value::<String>("/map")?;
        Ok(Sorted(setup.map("map")?))
    });
    assert_mentions(refused.err().unwrap(), &["`map`", "String", "u16"]);
}

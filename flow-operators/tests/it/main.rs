//! Each operator directly, and against a naive model.

mod async_calls;
mod combining;
mod joins;
mod shorthands;
mod triggers;
mod windows;

use flow_core::{Computation, Fallible, Setup};
use flow_testkit::{OperatorHarness, Random, TestOutput};

/// A record with its key and time, and the watermark that stands when it arrives.
#[derive(Debug, Clone, Copy)]
struct Arrival {
    id: usize,
    key: i64,
    time: i64,
    watermark: i64,
}

fn arrivals(random: &mut Random) -> Vec<Arrival> {
    let (disorder, mut latest) = (random.number(0..=10), -1000);
    let arrival = |id| {
        let (time, watermark) = (id as i64 * 2 - 40 + random.number(0..=24), latest - disorder);
        latest = latest.max(time);
        Arrival { id, key: random.number(0..=2), time, watermark }
    };
    (0..60).map(arrival).collect()
}

/// Feeds a computation, now and then through a snapshot, and checks that it ends with no state and that none of
/// its results was late. Returns its results, and the ids on the side outputs `late`.
fn run<C: Computation<Key = i64>>(
    create: impl Fn(&mut Setup<C>) -> Fallible<C> + Clone + Send + Sync + 'static,
    (arrivals, input): (&[Arrival], impl Fn(usize) -> C::Input),
    late: &[&str],
    random: &mut Random,
) -> Fallible<(TestOutput<C::Output>, TestOutput<usize>)> {
    let (mut harness, mut results, mut late_ids) =
        (OperatorHarness::new(create.clone())?, Vec::new(), Vec::new());
    for arrival in arrivals.iter().map(Some).chain([None]) {
        // Not the end of input, which would drop whatever was left.
        harness.advance_watermark(arrival.map_or(10_000, |arrival| arrival.watermark))?;
        arrival.map_or(Ok(()), |arrival| harness.push(arrival.key, arrival.time, input(arrival.id)))?;
        let output = harness.take_output();
        results.extend_from_slice(output.messages());
        late_ids.extend(late.iter().flat_map(|side| output.side_output::<usize>(side).values()));
        if random.chance(0.1) {
            harness = OperatorHarness::builder(create.clone()).restore(&harness.snapshot()?).build()?;
        }
    }
    assert_eq!(harness.keys()?, []);
    Ok((results.into_iter().collect(), late_ids.into()))
}

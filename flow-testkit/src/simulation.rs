//! The simulation behind the promise of exactly once: one job, run with no faults and then with all of them.

use flow_core::{Computation, Context, Fallible, MapState, Setup, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline};

use crate::diff::diff_unordered;
use crate::{PipelineHarness, Random, TestSink, TestSource};

/// A key, a time, and a number that no other event has.
type Event = (u8, i64, u32);

/// Runs a job of a stateless step, a window and a computation with map state, with three sinks. The seed gives
/// its input, and then crashes, rescales, old owners, storage errors, lost replies and failed commits; one in four
/// also shares the job between processes that hand slots over. Returns
/// how often the job was started, or how its committed output differs from that of a run with no fault.
pub fn check_seed(seed: u64) -> Fallible<usize> {
    let mut random = Random::new(seed);
    let partitions: Vec<Vec<Event>> =
        (0..random.number(1..=3) as u32).map(|partition| events(partition, &mut random)).collect();
    let run = |harness: PipelineHarness, commit_failures: f64| {
        let sinks = [0, 1, 2].map(|index| TestSink::new().failing(commit_failures, seed + index));
        let runs = harness.run(job(&partitions, &sinks))?;
        Fallible::Ok((runs.starts, sinks.iter().flat_map(|sink| sink.output().values()).collect()))
    };
    let (_, expected) = run(PipelineHarness::new(seed), 0.0)?;
    let faulty = PipelineHarness::new(random.seed())
        .workers(1..=4)
        .crashes(random.size(1..=8))
        .old_owners(random.size(0..=3));
    let faulty = if seed % 4 == 3 { faulty.slots(random.size(1..=4) as u16) } else { faulty };
    let (starts, actual) =
        run(faulty.storage_failures(random.pick(&[0.0, 0.02, 0.1])), random.pick(&[0.0, 0.1, 0.3]))?;
    diff_unordered(expected, actual).map_or(Ok(starts), |difference| Err(difference.into()))
}

fn events(partition: u32, random: &mut Random) -> Vec<Event> {
    let event = |index: u32| {
        (random.number(0..=11) as u8, i64::from(index) * 10 - random.number(0..=40), partition * 1000 + index)
    };
    (0..200).map(event).collect()
}

fn job(partitions: &[Vec<Event>], sinks: &[TestSink<String>; 3]) -> Pipeline {
    let flow = Pipeline::new("simulation");
    let events = flow.source("events", TestSource::partitioned(partitions.to_vec()));
    let events = events.event_time(|event| Timestamp::from_millis(event.1), OutOfOrder::by(Span::millis(40)));
    events.map(|event| format!("event {}", event.2)).sink("copies", sinks[0].clone());
    let counts = events.key_by(|event| event.0).window(
        "counts",
        Windows::sliding(Span::millis(300), Span::millis(100)),
        Count,
    );
    let totals = counts.key_by(|count| count.window.end()).window(
        "totals",
        Windows::tumbling(Span::millis(100)),
        flow_operators::Sum::of(|count: &flow_operators::WindowResult<u8, u64>| count.value as i64),
    );
    totals.map(|total| format!("total {} at {}", total.value, total.key)).sink("totals", sinks[1].clone());
    events.key_by(|event| event.0 % 2).process("seen", Seen::new).sink("seen", sinks[2].clone());
    flow
}

/// Keeps all that it sees until the end, in a map large enough to be stored in pages.
struct Seen {
    numbers: MapState<u32, u32>,
}

impl Seen {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self { numbers: setup.map("numbers")? })
    }
}

impl Computation for Seen {
    type Key = u8;
    type Input = Event;
    type Output = String;

    fn on_message(&mut self, event: Event, ctx: &mut Context<Self>) -> Fallible {
        *self.numbers.or_insert_with(ctx, event.2, || 0)? += 1;
        ctx.set_timer(Timestamp::from_seconds(3600));
        Ok(())
    }

    fn on_timer(&mut self, _: flow_core::Timer, ctx: &mut Context<Self>) -> Fallible {
        self.numbers
            .to_vec(ctx)?
            .into_iter()
            .for_each(|(number, times)| ctx.emit(format!("saw {number} {times} times")));
        self.numbers.clear(ctx);
        Ok(())
    }
}

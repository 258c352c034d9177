//! The simulated jobs that are written in Rust. Each has a step `main`.

use flow_core::{Computation, Context, Fallible, MapState, Setup, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Sum, WindowResult, Windows};
use flow_runtime::{OutOfOrder, Pipeline};

use super::Event;
use crate::{TestSink, TestSource};

/// With one partition no row is late, however idle it gets. So any difference is a result that came late. The source
/// pauses after every so many events, or never if that is zero.
pub(super) fn idling(events: &[Event], sink: &TestSink<String>, pause: usize) -> Pipeline {
    let flow = Pipeline::new("simulation");
    flow.source("events", TestSource::new(events.to_vec()).pausing(pause, 12))
        .event_time(|event| Timestamp::from_millis(event.1), OutOfOrder::by(Span::millis(40)))
        .idle_after(Span::millis(5))
        // Its pauses are no silence: the rows after one are as old as those before it.
        .advance_when_idle(false)
        .key_by(|event| event.0)
        .window("main", Windows::tumbling(Span::millis(100)), Count)
        .key_by(|_| ())
        .window(
            "totals",
            Windows::tumbling(Span::millis(100)),
            Sum::of(|count: &WindowResult<u8, u64>| count.value as i64),
        )
        .map(|total| format!("total {} at {}", total.value, total.window.end()))
        .sink("totals", sink.clone());
    flow
}

pub(super) fn windows(partitions: &[Vec<Event>], sinks: &[TestSink<String>; 3]) -> Pipeline {
    let flow = Pipeline::new("simulation");
    let events = flow.source("events", TestSource::partitioned(partitions.to_vec()));
    let events = events.event_time(|event| Timestamp::from_millis(event.1), OutOfOrder::by(Span::millis(40)));
    events.map(|event| format!("event {}", event.2)).sink("copies", sinks[0].clone());
    let counts = events.key_by(|event| event.0).window(
        "main",
        Windows::sliding(Span::millis(300), Span::millis(100)),
        Count,
    );
    let totals = counts.key_by(|count| count.window.end()).window(
        "totals",
        Windows::tumbling(Span::millis(100)),
        Sum::of(|count: &WindowResult<u8, u64>| count.value as i64),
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

//! Timers, feedback, batches and the life of a computation.

use flow_core::{
    Batch, Computation, Context, Fallible, Span, StepConfig, TimeDomain, Timer, TimerStream, Timestamp,
};
use flow_testkit::{OperatorHarness, assert_mentions};

#[derive(Clone)]
enum Order {
    At(i64),
    Holding { trigger: i64, event_time: i64 },
    ByClock(i64),
    Cancel(i64),
}

struct Alarms {
    by_clock: TimerStream,
    by_watermark: TimerStream,
    periodic: bool,
}

fn alarms(periodic: bool) -> Fallible<OperatorHarness<Alarms>> {
    Ok(OperatorHarness::new(move |setup| {
        Ok(Alarms {
            by_clock: setup.timers("clock", TimeDomain::WallClock)?,
            by_watermark: setup.timers("timer", TimeDomain::EventTime)?,
            periodic,
        })
    })?)
}

impl Computation for Alarms {
    type Key = char;
    type Input = Order;
    type Output = char;

    fn on_message(&mut self, order: Order, ctx: &mut Context<Self>) -> Fallible {
        let at = Timestamp::from_millis;
        match order {
            Order::At(trigger) => ctx.set_timer(at(trigger)),
            Order::Holding { trigger, event_time } => {
                self.by_watermark.set_with_event_time(ctx, at(trigger), at(event_time))
            }
            Order::ByClock(trigger) => self.by_clock.set(ctx, at(trigger)),
            Order::Cancel(trigger) => ctx.cancel_timer(at(trigger)),
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(ctx.key()?);
        if self.periodic {
            ctx.set_timer(timer.trigger() + Span::millis(10));
        }
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit('.');
        Ok(())
    }
}

#[test]
fn timers_fire_once_in_trigger_order_unless_cancelled() -> Fallible {
    let mut harness = alarms(false)?;
    for (key, order) in [
        ('a', Order::At(30)),
        ('b', Order::At(10)),
        ('b', Order::At(10)),
        ('c', Order::At(20)),
        ('c', Order::Cancel(20)),
        ('d', Order::At(31)),
    ] {
        harness.push(key, 0, order)?;
    }
    harness.advance_watermark(30)?;
    harness.output().assert_timed([(10, 'b'), (30, 'a')]);
    assert_eq!(harness.timers()?.iter().map(|timer| timer.trigger.as_millis()).collect::<Vec<_>>(), [31]);
    Ok(())
}

#[test]
fn what_a_timer_emits_is_never_late() -> Fallible {
    let mut harness = alarms(false)?;
    harness.push('a', 0, Order::Holding { trigger: 100, event_time: 5 })?;
    harness.push('b', 0, Order::ByClock(7))?;
    [50, 100].into_iter().try_for_each(|time| harness.advance_watermark(time))?;
    harness.advance_clock(7)?;
    harness.output().assert_timed([(5, 'a'), (100, 'b')]);
    assert_eq!(harness.output().watermarks(), [5, 100].map(Timestamp::from_millis));
    Ok(())
}

#[test]
fn a_periodic_timer_ends_with_the_input_and_then_finish_runs() -> Fallible {
    let mut harness = alarms(true)?;
    harness.push('a', 0, Order::At(10))?;
    harness.advance_watermark(25)?;
    harness.end_input()?;
    harness.output().assert_values("aaa.".chars());
    assert_eq!(harness.keys()?, []);
    Ok(())
}

struct Countdown;

impl Computation for Countdown {
    type Key = char;
    type Input = u32;
    type Output = (u32, u32);

    fn on_message(&mut self, left: u32, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit((left, ctx.runtime().iteration()));
        left.checked_sub(1).into_iter().for_each(|less| ctx.feed_back(less));
        Ok(())
    }
}

#[test]
fn feedback_counts_its_rounds_and_stops_at_the_limit() -> Fallible {
    let mut harness =
        OperatorHarness::builder(|_| Ok(Countdown)).config(StepConfig::new().max_iterations(2)).build()?;
    harness.push('k', 0, 2)?;
    harness.output().assert_values([(2, 0), (1, 1), (0, 2)]);
    assert_mentions(harness.push('k', 0, 3).unwrap_err(), &["\"k\"", "2 rounds", "max_iterations"]);
    Ok(())
}

struct ShareOfBatch;

impl Computation for ShareOfBatch {
    type Key = u32;
    type Input = u32;
    type Output = (u32, usize);

    fn on_message(&mut self, _: u32, _: &mut Context<Self>) -> Fallible {
        Err("`on_batch` takes its place".into())
    }

    fn on_batch(&mut self, batch: Batch<Self>) -> Fallible {
        let size = batch.iter().len();
        batch.for_each(|_, ctx| ctx.key().map(|key| ctx.emit((key, size))).map_err(Into::into))
    }
}

#[test]
fn a_batch_function_sees_all_messages_and_then_each_key() -> Fallible {
    let spec = "{spec={computations={share={input_stream_ids=[in];output_stream_ids=[out];group_by_schema=[{name=value;type=uint64}]}}}}";
    let registry = flow_testkit::Registry::new().function("share", |_| Ok(ShareOfBatch));
    let harness = flow_testkit::ComputationHarness::builder()
        .registry(registry)
        .spec_text(spec, flow_testkit::Syntax::Yson)
        .build()?;
    let response = harness
        .process(flow_testkit::Request::new("share").message("in", 0, 7_u32).message("in", 0, 8_u32))?;
    response.stream::<(u32, usize)>("out")?.assert_values([(7, 2), (8, 2)]);
    Ok(())
}

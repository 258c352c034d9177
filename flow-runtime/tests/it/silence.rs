//! Event time while a source has nothing to read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use flow_core::{
    Computation, Context, Fallible, Fetch, Partition, Progress, Slot, Source, SourceContext, Span, Timer,
    Timestamp,
};
use flow_runtime::{OutOfOrder, Pipeline, SourceStream};
use flow_testkit::{PipelineHarness, TestSink, for_seeds};

const START: Timestamp = Timestamp::from_seconds(1000);
const TIMEOUT: Span = Span::seconds(3);
const IDLE_AFTER: Span = Span::seconds(1);
/// A quiet partition is polled ten times a second, so this outlasts the timeout, also after slots have changed hands.
const POLLS: usize = 1500;

/// Each of two partitions has one row, then says the same for a long time, and then ends.
#[derive(Clone)]
struct Quiet {
    says: [Progress; 2],
    slot: Option<Slot>,
    polls: Arc<[AtomicUsize; 2]>,
}

impl Source for Quiet {
    type Record = usize;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok((0..2)
            .filter(|&index| self.slot.is_none_or(|slot| slot.owns(index)))
            .map(|index| index.to_string())
            .collect())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<usize>>> {
        let has_read = context.position() == Some(&[1]);
        Ok(Box::new(QuietPartition { source: self.clone(), index: context.partition().parse()?, has_read }))
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        Some(Self { slot: Some(slot), ..self.clone() })
    }
}

struct QuietPartition {
    source: Quiet,
    index: usize,
    has_read: bool,
}

impl Partition<usize> for QuietPartition {
    fn poll(&mut self, fetch: &mut Fetch<'_, usize>) -> Fallible<Progress> {
        if !std::mem::replace(&mut self.has_read, true) {
            fetch.push(self.index, 1, &0)?;
        }
        self.source.polls[self.index].fetch_add(1, SeqCst);
        // The first is caught up long enough to go idle, as it would be before an outage.
        Ok(match self.source.polls.each_ref().map(|polls| polls.load(SeqCst)) {
            [first, second] if first.min(second) >= POLLS => Progress::Finished,
            polls if polls[self.index] == 1 => Progress::Idle,
            _ => self.source.says[self.index],
        })
    }

    fn position(&self) -> Vec<u8> {
        vec![self.has_read.into()]
    }
}

/// Says how long after a key's row its timer has fired by the wall clock, unless the end of input has fired it.
struct Alarm(flow_core::ValueState<Timestamp>);

impl Computation for Alarm {
    type Key = usize;
    type Input = usize;
    type Output = Span;

    fn on_message(&mut self, _: usize, ctx: &mut Context<Self>) -> Fallible {
        let now = ctx.now();
        self.0.set(ctx, now);
        ctx.set_timer(ctx.time() + TIMEOUT);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        if let Some(seen_at) = self.0.take(ctx).filter(|_| ctx.watermark() != Timestamp::MAX) {
            ctx.emit(ctx.now() - seen_at);
        }
        Ok(())
    }
}

fn alarms(
    harness: &PipelineHarness,
    says: [Progress; 2],
    out_of_order: OutOfOrder,
    set_up: impl Fn(SourceStream<usize>) -> SourceStream<usize>,
) -> Fallible<Vec<Span>> {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let source = flow
        .source("devices", Quiet { says, slot: None, polls: Arc::default() })
        .event_time(|_| START, out_of_order);
    let devices = set_up(source.idle_after(IDLE_AFTER)).key_by(|device| *device);
    devices.process("alarm", |setup| Ok(Alarm(setup.value("seen at")?))).sink("out", out.clone());
    harness.clone().options(|options| options.checkpoint_every(Span::millis(500))).run(flow)?;
    Ok(out.output().values())
}

#[test]
fn it_goes_on_by_the_clock_only_while_every_partition_is_known_to_be_caught_up() {
    for_seeds(8, |random| {
        let harness = PipelineHarness::new(random.seed()).workers(1..=3);
        let harness = if random.chance(0.5) { harness.slots(2) } else { harness };
        let caught_up = [Progress::CaughtUp; 2];
        let waits = alarms(&harness, caught_up, OutOfOrder::NEVER, |source| source)?;
        assert!(waits.len() == 2 && waits.iter().all(|wait| *wait >= TIMEOUT), "{waits:?}");
        for doubt in [Progress::Waiting, Progress::HeldBack] {
            assert_eq!(
                alarms(&harness, [Progress::CaughtUp, doubt], OutOfOrder::NEVER, |source| source)?,
                []
            );
        }
        assert_eq!(alarms(&harness, caught_up, OutOfOrder::default(), |source| source)?, []);
        assert_eq!(
            alarms(&harness, caught_up, OutOfOrder::NEVER, |source| source.advance_when_idle(false))?,
            []
        );
        Ok(())
    });
}

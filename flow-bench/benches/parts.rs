//! The parts of a row's way, each alone: `cargo bench --package flow-bench`.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use flow_cep::{AfterMatch, Matcher, Pattern, Step};
use flow_core::{Computation, Context, Fallible, Schema, Setup, Span, Timestamp, ValueState};
use flow_format::{Decoder, Json, JsonRows};
use flow_testkit::OperatorHarness;

const LINE: &[u8] = br#"{"id":4711,"auction":1234,"bidder":56789,"price":90210,"channel":"web","url":"/shop/items/123456?ref=list","at":1767225600123,"extra":"abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz"}"#;

#[derive(Clone, serde::Deserialize)]
#[expect(dead_code, reason = "only its parsing is measured")]
struct Bid {
    auction: i64,
    price: i64,
    at: Timestamp,
}

/// Counts each key's messages, and sets a timer for those that ask for one.
struct Counter(ValueState<u64>);

impl Computation for Counter {
    type Key = i64;
    type Input = bool;
    type Output = ();

    fn on_message(&mut self, sets_timer: bool, ctx: &mut Context<Self>) -> Fallible {
        if sets_timer {
            ctx.set_timer(ctx.time() + Span::seconds(10));
        } else {
            self.0.update(ctx, |count| *count += 1);
        }
        Ok(())
    }
}

fn parser(criterion: &mut Criterion) -> Fallible {
    let mut rows =
        JsonRows::new(Schema::parse([("auction", "int64"), ("price", "int64"), ("at", "timestamp")])?);
    let mut bids = Json::<Bid>::new();
    rows.decode(LINE).and(bids.decode(LINE))?;
    criterion.bench_function("parse a row", |b| b.iter(|| rows.decode(black_box(LINE))));
    criterion.bench_function("parse a serde type", |b| b.iter(|| bids.decode(black_box(LINE))));
    criterion.bench_function("parse that type with serde_json", |b| {
        b.iter(|| serde_json::from_slice::<Bid>(black_box(LINE)));
    });
    Ok(())
}

fn state_and_timers(criterion: &mut Criterion) -> Fallible {
    let counter = || OperatorHarness::new(|setup: &mut Setup<Counter>| Ok(Counter(setup.value("count")?)));
    for keys in [1000, 1_000_000] {
        let (mut harness, mut order) = (counter()?, (0..).map(|n| n * 7919 % keys));
        (0..keys).try_for_each(|key| harness.push(key, 0, false))?;
        criterion.bench_function(&format!("update one of {keys} keys"), |b| {
            b.iter(|| order.next().map(|key| harness.push(key, 0, false)));
        });
    }
    let (mut harness, mut now) = (counter()?, 0);
    criterion.bench_function("set and fire 1000 timers", |b| {
        b.iter(|| {
            now += 1000;
            (now..now + 1000).try_for_each(|time| harness.push(time, time, true))?;
            harness.advance_watermark(now).map(|()| harness.take_output())
        });
    });
    Ok(())
}

fn matcher(criterion: &mut Criterion) -> Fallible {
    let pattern = Pattern::begin(Step::new("probe").when(|cents: &i64| *cents < 100).times(3))
        .next(Step::new("cashout").when(|cents: &i64| *cents > 50_000))
        .within(Span::minutes(10))
        .after_match(AfterMatch::SkipPastLastEvent);
    let (mut matcher, mut events) =
        (Matcher::new(pattern.build()?), (0..).zip([1, 500, 2, 3, 60_000].into_iter().cycle()));
    criterion.bench_function("match an event", |b| {
        b.iter(|| events.next().map(|(time, cents)| matcher.push(Timestamp::from_millis(time), cents)));
    });
    Ok(())
}

fn parts(criterion: &mut Criterion) {
    for part in [parser, state_and_timers, matcher] {
        part(criterion).expect("a benchmark cannot be set up");
    }
}

criterion_group!(benches, parts);
criterion_main!(benches);

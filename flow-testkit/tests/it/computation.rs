//! The computation harness: its views of state, and its errors.

use std::collections::BTreeMap;

use flow_core::{Computation, Context, Fallible, Result, Row, Schema, Setup, Span, ValueState};
use flow_testkit::{
    ComputationHarness, ComputationHarnessBuilder, Registry, Request, Syntax, TestClock, assert_mentions,
};
use serde::{Deserialize, Serialize};

const SPEC: &str = "{
    spec = {
        streams = {order = {schema = [{name=user; type=string}; {name=verb; type=string}]}};
        computations = {tally = {
            input_stream_ids = [order]; output_stream_ids = [total];
            group_by_schema = [{name=user; type=string}];
            parameters = {step = 1; loud = true};
        }};
    };
    dynamic_spec = {computations = {tally = {parameters = {step = 10}}}};
}";

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    user: String,
    verb: String,
}

struct Tally {
    total: ValueState<u32>,
    step: u32,
    clock: TestClock,
}

impl Computation for Tally {
    type Key = String;
    type Input = Order;
    type Output = u32;

    fn on_message(&mut self, order: Order, ctx: &mut Context<Self>) -> Fallible {
        match order.verb.as_str() {
            "add" => *self.total.or_default(ctx) += self.step,
            "read" => ctx.emit(self.total.get(ctx).copied().unwrap_or(0)),
            "clear" => self.total.clear(ctx),
            "dawdle" => self.clock.advance(Span::minutes(11)),
            "loop" => ctx.feed_back(order),
            other => return Err(format!("cannot {other}").into()),
        }
        Ok(())
    }
}

fn builder(declare_more: fn(&mut Setup<Tally>) -> Result<()>) -> ComputationHarnessBuilder {
    let clock = TestClock::default();
    let builder = ComputationHarness::builder().spec_text(SPEC, Syntax::Yson).clock(clock.clone());
    builder.registry(Registry::new().function("tally", move |setup| {
        declare_more(setup)?;
        assert!(setup.parameter::<bool>("loud")?);
        Ok(Tally { total: setup.value("total")?, step: setup.parameter("step")?, clock: clock.clone() })
    }))
}

fn orders(all: &[(&str, &str)]) -> Request {
    all.iter().fold(Request::new("tally"), |request, &(user, verb)| {
        request.message("order", 0, Order { user: user.into(), verb: verb.into() })
    })
}

#[test]
fn the_full_view_has_all_keys_and_the_modified_one_those_written_or_cleared() -> Fallible {
    let request = orders(&[("added", "add"), ("read", "read"), ("cleared", "clear")]);
    let request = ["added", "read", "cleared", "untouched"]
        .into_iter()
        .fold(request, |request, user| request.internal_state("/total", user, 1));
    let response = builder(|_| Ok(())).build()?.process(request)?;

    let view = |entries: &[(&str, Option<u32>)]| {
        entries.iter().map(|&(user, total)| (user.to_owned(), total)).collect::<BTreeMap<_, _>>()
    };
    assert_eq!(response.modified().all("total")?, view(&[("added", Some(11)), ("cleared", None)]));
    assert_eq!(
        response.state().all("total")?,
        view(&[("added", Some(11)), ("cleared", None), ("read", Some(1)), ("untouched", Some(1))])
    );
    assert_eq!((response.state().len("total"), response.state().is_reset("total", "cleared")), (4, true));
    response.stream::<u32>("total")?.assert_values([1]);

    assert_eq!(
        (response.state().get::<u32>("total", "nobody")?, response.state().get::<u32>("nothing", "read")?),
        (None, None)
    );
    assert_eq!(
        (response.state().all("nothing")?, response.state().is_reset("nothing", 7)),
        (view(&[]), false)
    );
    Ok(())
}

#[test]
fn each_mistake_in_a_request_says_what_and_where() -> Fallible {
    let harness = builder(|_| Ok(())).build()?;
    let other_row = Row::builder(Schema::parse([("user", "int64")])?).build()?;
    let mistakes: [(Request, &[&str]); 9] = [
        (Request::new("taly"), &["computation `taly`", "`tally`"]),
        (orders(&[]).message("orders", 0, 1), &["input stream `orders`", "`order`"]),
        (orders(&[]).message("order", 0, 1_u8), &["`tally`", "stream `order`", "Order", "u8"]),
        (
            orders(&[]).message("order", 0, other_row),
            &["stream `order`", "{ user: string, verb: string }", "{ user: int64 }"],
        ),
        (orders(&[]).timer("timers", "a", 0), &["timer stream `timers`"]),
        (orders(&[]).internal_state("total", "a", "text"), &["`total`", "key \"a\""]),
        (orders(&[("a", "fly")]), &["`tally`", "cannot fly"]),
        (orders(&[("a", "loop")]), &["feedback", "1000 rounds"]),
        (orders(&[("a", "dawdle")]), &["11m", "10m"]),
    ];
    for (request, mentions) in mistakes {
        assert_mentions(harness.process(request).unwrap_err(), mentions);
    }
    Ok(())
}

#[test]
fn each_mistake_in_a_harness_says_what_and_where() -> Fallible {
    let refusal = |builder: ComputationHarnessBuilder| {
        builder.build().and_then(|harness| harness.process(orders(&[]))).unwrap_err()
    };
    assert_mentions(refusal(ComputationHarness::builder().spec_text(SPEC, Syntax::Yson)), &["no registry"]);
    assert_mentions(refusal(ComputationHarness::builder().registry(Registry::new())), &["no spec"]);
    assert_mentions(
        refusal(builder(|setup| setup.output::<u8>("audit").map(drop))),
        &["`tally`", "`audit`", "[total]"],
    );
    assert_mentions(
        refusal(builder(|setup| setup.external("profile").map(drop))),
        &["`profile`", "no schema"],
    );
    assert_mentions(
        refusal(builder(|setup| setup.value::<String>("total").map(drop))),
        &["`total`", "String", "u32"],
    );
    Ok(())
}

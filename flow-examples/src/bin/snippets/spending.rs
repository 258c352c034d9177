use flow_connector_kafka::{KafkaSink, KafkaSource};
use flow_core::{Computation, Context, Fallible, Setup, Span, ValueState};
use flow_runtime::{Location, Pipeline, RunOptions};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Payment { card: String, cents: i64 }

#[derive(Clone, Default, Serialize, Deserialize)]
struct Spent { cents: i64 }

/// Emits a card and what it has spent so far, at each payment.
struct Spending { spent: ValueState<Spent> }

impl Spending {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self { spent: setup.value("spent")? })
    }
}

impl Computation for Spending {
    type Key = String;
    type Input = Payment;
    type Output = (String, i64);

    fn on_message(&mut self, payment: Payment, ctx: &mut Context<Self>) -> Fallible {
        let spent = self.spent.update(ctx, |spent| spent.cents += payment.cents);
        ctx.emit((payment.card, spent.cents));
        Ok(())
    }
}

pub(crate) fn main() -> Fallible {
    let (flow, brokers) = (Pipeline::new("spending"), std::env::var("BROKERS")?);
    flow.source("payments", KafkaSource::json::<Payment>(brokers.as_str(), "payments"))
        .key_by(|payment| payment.card.clone())
        .process("spending", Spending::new)
        .sink("out", KafkaSink::json(brokers.as_str(), "spending"));
    flow.run(RunOptions::new(Location::folder("checkpoints")).checkpoint_every(Span::seconds(1)))?;
    Ok(())
}

#[test]
fn each_card_has_its_own_total() -> Fallible {
    let mut harness = flow_testkit::OperatorHarness::new(Spending::new)?;
    for (card, cents) in [("a", 5), ("b", 1), ("a", 2)] {
        harness.push(card.into(), 0, Payment { card: card.into(), cents })?;
    }
    harness.output().map(|(_, cents)| *cents).assert_values([5, 1, 7]);
    Ok(())
}

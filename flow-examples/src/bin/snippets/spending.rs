use flow_connector_kafka::{KafkaSink, KafkaSource};
use flow_core::{Computation, Context, Fallible, Setup, ValueState};
use flow_runtime::Pipeline;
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

fn pipeline(brokers: &str) -> Pipeline {
    let flow = Pipeline::new("spending");
    flow.source("payments", KafkaSource::json::<Payment>(brokers, "payments"))
        .key_by(|payment| payment.card.clone())
        .process("spending", Spending::new)
        .sink("out", KafkaSink::json(brokers, "spending"));
    flow
}

pub(crate) fn main() -> std::process::ExitCode {
    flow_cli::run(|| Ok(pipeline(&std::env::var("BROKERS").or(Err("set BROKERS to HOST:PORT"))?)))
}

#[test]
fn each_card_has_its_own_total_through_crashes() -> Fallible {
    use flow_testkit::{PipelineHarness, TestSink, TestSource};

    let (flow, out) = (pipeline("unused"), TestSink::<(String, i64)>::new());
    let payments = [("a", 5), ("b", 1), ("a", 2)].map(|(card, cents)| Payment { card: card.into(), cents });
    flow.replace_source("payments", TestSource::new(payments))?;
    flow.replace_sink("out", out.clone())?;
    PipelineHarness::new(1).crashes(2).run(flow)?;
    out.output().map(|(_, cents)| *cents).assert_values([5, 1, 7]);
    Ok(())
}

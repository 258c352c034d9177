//! The workloads against the typed API: `typed WORKLOAD IN OUT CHECKPOINTS INTERVAL MEMORY`.

use std::path::Path;

use compact_str::CompactString;
use flow_cep::{AfterMatch, KeyedPatterns, Match, Pattern, Step};
use flow_connector_file::{FileSink, FileSource};
use flow_core::{Data, Fallible, Span, Timestamp};
use flow_operators::{Count, Join, JoinKind, KeyedOperators, Max, Sum, Windows};
use flow_runtime::{Location, MemoryBudget, OutOfOrder, Pipeline, RunOptions, Stream};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

macro_rules! records {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {$(
        #[derive(Clone, Serialize, Deserialize)]
        struct $name { $($field: $kind),* }
    )*};
}

records! {
    Bid { auction: i64, bidder: i64, price: i64, at: Timestamp }
    HighBid { auction: i64, bidder: i64, euros: i64, at_ms: i64 }
    HotAuction { auction: i64, end_ms: i64, bid_count: u64, top_price: Option<i64> }
    Burst { bidder: i64, start_ms: i64, end_ms: i64, bid_count: u64 }
    Hit { hit_id: CompactString, user_id: i64, at: Timestamp }
    Action { hit_id: CompactString, kind: CompactString, at: Timestamp }
    Click { hit_id: CompactString, user_id: i64, kind: Option<CompactString> }
    Payment { id: i64, card: CompactString, cents: i64, at: Timestamp }
    Alert { card: CompactString, probes: Vec<i64>, cents: Option<i64> }
    Visit { visitor: CompactString, size: i64, at: Timestamp }
    Regular { visitor: CompactString, visit_count: u64, total_size: i64 }
}

struct Job<'a> {
    flow: Pipeline,
    input: &'a Path,
    output: &'a Path,
}

impl Job<'_> {
    fn read<T: Data>(&self, name: &str, time: fn(&T) -> Timestamp) -> Stream<T> {
        let source = self.flow.source(name, FileSource::json::<T>(self.input.join(name)));
        (*source.event_time(time, OutOfOrder::seconds(5))).clone()
    }

    fn write<T: Data>(&self, results: &Stream<T>) {
        results.sink("files", FileSink::json(self.output));
    }

    fn filter(&self) {
        let high = self.read("bids", |bid: &Bid| bid.at).filter(|bid| bid.price > 90_000);
        self.write(&high.map(|Bid { auction, bidder, price, at }| HighBid {
            auction,
            bidder,
            euros: price * 908 / 1000,
            at_ms: at.as_millis(),
        }));
    }

    fn sliding(&self) {
        let bids = self.read("bids", |bid: &Bid| bid.at).key_by(|bid| bid.auction);
        let windows = Windows::sliding(Span::seconds(10), Span::seconds(2));
        self.write(&bids.window_flat_map(
            "hot_auctions",
            windows,
            (Count, Max::of(|bid: &Bid| bid.price)),
            |result| {
                let ((bid_count, top_price), end_ms) = (result.value, result.window.end().as_millis());
                Ok((bid_count >= 100).then_some(HotAuction {
                    auction: result.key,
                    end_ms,
                    bid_count,
                    top_price,
                }))
            },
        ));
    }

    fn session(&self) {
        let bids = self.read("bids", |bid: &Bid| bid.at).key_by(|bid| bid.bidder);
        self.write(&bids.window_flat_map("bursts", Windows::session(Span::seconds(10)), Count, |result| {
            let (start_ms, end_ms) = (result.window.start().as_millis(), result.window.end().as_millis());
            Ok([Burst { bidder: result.key, start_ms, end_ms, bid_count: result.value }])
        }));
    }

    fn click_join(&self) {
        let hits = self.read("hits", |hit: &Hit| hit.at).key_by(|hit| hit.hit_id.clone());
        let actions =
            self.read("actions", |action: &Action| action.at).key_by(|action| action.hit_id.clone());
        let join = Join::between(Span::ZERO, Span::seconds(10)).kind(JoinKind::Left);
        self.write(&hits.join("joined", &actions, join, |hit, action| {
            let Hit { hit_id, user_id, .. } = hit.ok_or("a left join gave no left side")?.clone();
            Ok(Click { hit_id, user_id, kind: action.map(|action| action.kind.clone()) })
        }));
    }

    fn fraud(&self) -> Fallible {
        let pattern =
            Pattern::begin(Step::new("probe").when(|payment: &Payment| payment.cents < 100).times(3))
                .next(Step::new("cashout").when(|payment: &Payment| payment.cents > 50_000))
                .within(Span::minutes(10))
                .after_match(AfterMatch::SkipPastLastEvent)
                .build()?;
        let payments =
            self.read("payments", |payment: &Payment| payment.at).key_by(|payment| payment.card.clone());
        self.write(&payments.pattern("alerts", pattern).map(|found: Match<Payment>| Alert {
            card: found.first_event().card.clone(),
            probes: found.iter().filter(|(step, ..)| *step == "probe").map(|(.., probe)| probe.id).collect(),
            cents: found.last("cashout").map(|cashout| cashout.cents),
        }));
        Ok(())
    }

    fn wide_state(&self) {
        let visits = self.read("visits", |visit: &Visit| visit.at).key_by(|visit| visit.visitor.clone());
        let totals = (Count, Sum::of(|visit: &Visit| visit.size));
        self.write(&visits.window_flat_map(
            "regulars",
            Windows::tumbling(Span::hours(24)),
            totals,
            |result| {
                let (visit_count, total_size) = result.value;
                Ok((visit_count >= 4).then_some(Regular { visitor: result.key, visit_count, total_size }))
            },
        ));
    }
}

fn main() -> Fallible {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [workload, input, output, checkpoints, interval, memory] = &arguments[..] else {
        return Err("usage: typed WORKLOAD IN OUT CHECKPOINTS INTERVAL MEMORY".into());
    };
    let job = Job { flow: Pipeline::new(workload), input: input.as_ref(), output: output.as_ref() };
    match workload.as_str() {
        "filter" => job.filter(),
        "sliding" => job.sliding(),
        "session" => job.session(),
        "click-join" => job.click_join(),
        "fraud" => job.fraud()?,
        "wide-state" => job.wide_state(),
        _ => return Err(format!("no workload is named {workload}").into()),
    }
    let options =
        RunOptions::new(Location::folder(checkpoints)).workers(2).checkpoint_every(interval.parse()?);
    job.flow.run(options.memory(MemoryBudget::new(memory.parse::<flow_spec::engine::Size>()?.bytes())))?;
    Ok(())
}

//! A checkpoint of each example, stopped halfway by an earlier build, must resume. Those in `tests/samples` are never
//! changed: a test whose sample is missing writes it and fails, which is how a new format's sample is added.

use std::path::PathBuf;

use flow_connector_file::FileSink;
use flow_core::{
    Computation, Context, Fallible, Fetching, Found, ListState, Lookup, MapState, Proto, Setup, Span,
    StateName, TimeDomain, Timer, TimerStream, Timestamp, Value, ValueState, WorkerState,
};
use flow_operators::{AsyncOptions, LookupJoin, StreamOperators};
use flow_runtime::{Location, OutOfOrder, Pipeline, RunOptions};
use flow_spec::{Document, Registry};
use flow_testkit::{Process, Scratch, TestSource};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

fn sample(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/samples", name].iter().collect()
}

/// `build` gets the folder for the output, and whether the job is to be stopped after `rows`.
fn check(name: &str, rows: usize, build: impl Fn(PathBuf, bool) -> Fallible<Pipeline>) -> Fallible {
    let options = |folder: PathBuf| RunOptions::new(Location::folder(folder.join("checkpoints")));
    if !sample(name).exists() {
        let halfway = options(sample(name)).workers(1).stressed(1, false).stop_after_rows(rows);
        build(sample(name).join("out"), true)?.run(halfway)?;
        return Err(format!("the sample {name} was missing, and has been written; commit it").into());
    }
    let (clean, resumed) = (Scratch::new()?, Scratch::new()?);
    build(clean.path("out"), false)?.run(options(clean.path("")).workers(1))?;
    resumed.copy_in(sample(name), "")?;
    let before = resumed.committed("out")?.messages().len();
    assert!(
        build(resumed.path("out"), false)?
            .run(options(resumed.path("")).workers(2))?
            .resumed_from()
            .is_some()
    );
    assert!(resumed.committed("out")?.messages().len() > before);
    resumed.committed("out")?.assert_unordered(clean.committed("out")?.values());
    Ok(())
}

fn inspect(name: &str, options: &str) -> Fallible<Vec<Json>> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_example-flow"));
    command.arg("inspect").arg(sample(name).join("checkpoints")).args(options.split(' '));
    Process::run(&mut command)?.assert(0, &[]).json_lines()
}

#[test]
fn each_example_resumes() -> Fallible {
    let examples = [("card-totals", 3), ("clicks", 4), ("fraud", 3), ("wait-click", 4), ("word-count", 1)];
    let outcomes = examples.map(|(example, rows)| {
        check(&format!("1-{example}"), rows, |out, _| {
            let to_folder = |registry: Registry, kind| {
                let out = out.clone();
                registry.sink(kind, move |_| Ok(FileSink::json(&out)))
            };
            let registry = ["file", "stdout"]
                .into_iter()
                .fold(flow_cli::connectors().merge(flow_examples::registry()), to_folder);
            Ok(Document::load(crate::pipeline(&format!("{example}.yaml")))?.compile(&registry)?)
        })
    });
    outcomes.into_iter().collect()
}

#[test]
fn an_external_state_is_inspected_as_rows() -> Fallible {
    let rows = inspect("1-wait-click", "--computation join --state join-state --key h1 --key 1000")?;
    let expected = json!({ "hit_id": "h1", "hit_time": 1000, "hit_payload": null, "show_time": 1500, "click_time": 4000 });
    assert_eq!(rows, [expected]);
    Ok(())
}

#[derive(Clone, PartialEq, prost::Message)]
struct Sum {
    #[prost(int64, tag = "1")]
    total: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Seen {
    at: Timestamp,
    wide: i128,
}

/// Keeps one of each kind of state and timer that no example has, and tells what it has when input ends.
struct Kinds {
    list: ListState<i64>,
    map: MapState<String, Option<Seen>>,
    proto: ValueState<Proto<Sum>>,
    of_worker: WorkerState<i64>,
    clock: TimerStream,
}

impl Kinds {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self {
            list: setup.list("list")?,
            map: setup.map("map")?,
            proto: setup
                .value(StateName::new("proto").version(2).ttl(Span::hours(1), TimeDomain::EventTime))?,
            of_worker: setup.worker_state("of worker")?,
            clock: setup.timers("clock", TimeDomain::WallClock)?,
        })
    }
}

impl Computation for Kinds {
    type Key = ();
    type Input = i64;
    type Output = String;

    fn on_message(&mut self, number: i64, ctx: &mut Context<Self>) -> Fallible {
        let seen = Seen { at: ctx.time(), wide: number.into() };
        self.list.push(ctx, number)?;
        self.map.insert(ctx, (number % 2).to_string(), Some(seen))?;
        self.of_worker.items(ctx).push_back(number);
        if number == 0 {
            self.clock.set(ctx, "9999-01-01T00:00:00Z".parse()?);
        }
        let total = self.proto.update(ctx, |sum| sum.total += number).total;
        ctx.emit(format!("total {total}"));
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        let all = (self.list.to_vec(ctx)?, self.map.to_vec(ctx)?);
        ctx.emit(serde_json::to_string(&all)?);
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context<Self>) -> Fallible {
        std::mem::take(self.of_worker.items(ctx))
            .into_iter()
            .for_each(|number| ctx.emit(format!("kept {number}")));
        Ok(())
    }
}

/// Has each key as its one record, unless it never answers.
struct Echo {
    is_silent: bool,
}

impl Lookup for Echo {
    type Record = i64;

    fn fetch(&self, keys: Vec<Vec<Value>>) -> Fetching<i64> {
        if self.is_silent && !keys.is_empty() {
            return Box::pin(std::future::pending());
        }
        let found =
            keys.iter().enumerate().map(|(place, key)| Ok(Found::new(place, key[0].to_string().parse()?, 8)));
        Box::pin(std::future::ready(found.collect()))
    }
}

#[test]
fn rows_that_wait_for_a_lookup_resume() -> Fallible {
    check("2-lookup", 3, |out, is_silent| {
        let flow = Pipeline::new("lookup");
        let join =
            LookupJoin::new(std::sync::Arc::new(Echo { is_silent }), |&number: &i64| Ok(vec![number.into()]));
        let pair = |number, found: &[i64], pairs: &mut Vec<_>| {
            pairs.push((number, found.to_vec()));
            Ok(())
        };
        flow.source("numbers", TestSource::new(0..5))
            .lookup_join("pairs", join, pair)
            .sink("out", FileSink::json(&out));
        Ok(flow)
    })
}

#[test]
fn every_other_kind_of_state_resumes_and_is_inspected() -> Fallible {
    check("1-kinds", 70, |out, halfway| {
        let flow = Pipeline::new("kinds");
        let numbers = flow.source("numbers", TestSource::new(0..100));
        let numbers = numbers.event_time(|&n| Timestamp::from_millis(n), OutOfOrder::NEVER);
        numbers.key_by(|_| ()).process("kinds", Kinds::new).sink("out", FileSink::json(&out));
        let call =
            move |number| async move { if halfway { std::future::pending().await } else { Ok(number) } };
        numbers
            .filter(|&n| n < 3)
            .map_async("calls", AsyncOptions::new(8), call)
            .sink("called", FileSink::json(&out));
        Ok(flow)
    })?;
    let stored = inspect("1-kinds", "--computation kinds")?.remove(0);
    assert_eq!(stored["state"]["list"], json!(Vec::from_iter(0..70)));
    assert_eq!(stored["state"]["map"]["1"], json!({ "at": "1970-01-01T00:00:00.069Z", "wide": 69 }));
    assert_eq!(
        stored["timers"][1],
        json!({ "stream": "clock", "clock": "wall_clock", "trigger": "9999-01-01T00:00:00.000Z" })
    );
    Ok(())
}

//! Checkpoints of 1 GiB of state of which a hundredth changes each time, and a restore.

use flow_core::{Clock, Computation, Context, Fallible, Setup, Span, SystemClock, Value, ValueState};
use flow_runtime::{Location, Pipeline, RunOptions, Summary};
use flow_testkit::{Random, Scratch, TestSource};

const KEYS: u64 = 1 << 20;
const CHANGED: u64 = KEYS / 100;
const INTERVAL: Span = Span::seconds(2);

/// Gives each key a KiB that does not compress.
struct Fill(ValueState<Value>);

impl Computation for Fill {
    type Key = u64;
    type Input = u64;
    type Output = ();

    fn on_message(&mut self, seed: u64, ctx: &mut Context<Self>) -> Fallible {
        let mut random = Random::new(seed);
        self.0.set(ctx, Value::Bytes((0..128).flat_map(|_| random.seed().to_le_bytes()).collect()));
        Ok(())
    }
}

/// Resumes the job, and stops it after `rows` more.
fn run(folder: &Scratch, workers: usize, rows: u64, per_second: f64) -> Fallible<(Summary, Span)> {
    let (flow, started) = (Pipeline::new("fill"), SystemClock.now());
    let numbers = flow.source("numbers", TestSource::new(0..2 * KEYS)).max_rate(per_second);
    numbers
        .key_by(|number| number % KEYS)
        .process("fill", |setup: &mut Setup<Fill>| Ok(Fill(setup.value("bytes")?)));
    let options = RunOptions::new(Location::folder(folder.path("checkpoints")))
        .workers(workers)
        .checkpoint_every(INTERVAL);
    Ok((flow.run(options.stop_after_rows(rows as usize))?, SystemClock.now() - started))
}

pub(crate) fn measure() -> Fallible {
    let folder = Scratch::new()?;
    run(&folder, 2, KEYS, 1e9)?;
    let (summary, _) = run(&folder, 2, 11 * CHANGED, CHANGED as f64 / INTERVAL.to_duration().as_secs_f64())?;
    let median = |of: fn(&flow_runtime::CheckpointStats) -> u64| {
        let mut ten: Vec<u64> = summary.checkpoints().iter().take(10).map(of).collect();
        ten.sort_unstable();
        ten[ten.len() / 2]
    };
    let (size, uploaded, held) = (
        median(|one| one.bytes >> 20),
        median(|one| one.uploaded_bytes >> 20),
        median(|one| one.held_workers.as_millis() as u64),
    );
    println!(
        "median of ten checkpoints of {size} MiB with 1% changed: {uploaded} MiB uploaded, workers held for {held} ms"
    );
    for (workers, how) in [(2, "as many"), (3, "more")] {
        println!(
            "restoring that on {how} workers, reading a row and stopping: {}",
            run(&folder, workers, 1, 1e9)?.1
        );
    }
    Ok(())
}

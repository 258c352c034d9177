//! Each connector in a script on one worker, against a bare loop over its client.
//!
//! Both read the same rows of JSON for a sink, and throw the rows of a source away. The loops take no checkpoints, and know their
//! columns when they are compiled.

mod parquet;
mod postgres;
mod topics;

use std::io::BufRead;

use flow_core::Fallible;
use flow_testkit::{Scratch, WebServer};

use crate::probes::{cost_of, seconds};

const ROWS: i64 = 2_000_000;
const COLUMNS: &str = "id BIGINT, customer BIGINT, card STRING, amount DOUBLE";

#[derive(serde::Serialize, serde::Deserialize)]
struct Payment {
    id: i64,
    customer: i64,
    card: String,
    amount: f64,
}

fn payment(id: i64) -> Payment {
    let customer = id * 7919 % 100_000;
    Payment { id, customer, card: format!("4000-0000-{customer:06}"), amount: (id % 99_991) as f64 / 100.0 }
}

/// The input, and the folder that jobs run in.
struct Bench {
    folder: Scratch,
    rows: i64,
    environment: Vec<(&'static str, String)>,
}

impl Bench {
    fn new(rows: i64) -> Fallible<Self> {
        let folder = Scratch::new()?;
        let lines = (0..rows).map(|id| Ok(serde_json::to_string(&payment(id))? + "\n"));
        folder.write("in.jsonl", lines.collect::<Fallible<String>>()?)?;
        Ok(Self { folder, rows, environment: Vec::new() })
    }

    /// Gives `take` the input, so many payments at a time.
    fn for_batches(&self, size: usize, mut take: impl FnMut(Vec<Payment>) -> Fallible) -> Fallible {
        let mut lines = std::io::BufReader::new(std::fs::File::open(self.folder.path("in.jsonl"))?).lines();
        loop {
            let parsed = lines.by_ref().take(size).map(|line| Ok(serde_json::from_str(&line?)?));
            match parsed.collect::<Fallible<Vec<_>>>()? {
                batch if batch.is_empty() => return Ok(()),
                batch => take(batch)?,
            }
        }
    }

    /// Prints the best of three runs of each. `script` has the tables `input` and `nowhere`, and is made anew for each run.
    fn compare(
        &self,
        what: &str,
        mut script: impl FnMut() -> Fallible<String>,
        mut bare: impl FnMut() -> Fallible,
    ) -> Fallible {
        let tables = format!(
            "CREATE TABLE input ({COLUMNS}, now AS PROCTIME()) WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'format' = 'json');
            CREATE VIEW payments AS SELECT id, customer, card, amount FROM input;
            CREATE TABLE nowhere ({COLUMNS}) WITH ('connector' = 'blackhole');"
        );
        let mut best = [f64::MAX; 2];
        for _ in 0..3 {
            self.folder.write("job.sql", format!("{tables}{}", script()?))?;
            let mut flow = self
                .folder
                .command(env!("CARGO_BIN_EXE_flow"), "run job.sql --fresh --workers 1 --checkpoint-every 1s");
            flow.envs(self.environment.clone());
            best[0] = best[0].min(cost_of([flow])?.seconds);
            let started = seconds();
            bare()?;
            best[1] = best[1].min(seconds() - started);
        }
        let [flow, bare] = best.map(|seconds| self.rows as f64 / seconds);
        println!("{what}: Flow {flow:.0} rows a second, a bare loop {bare:.0} ({:.0}%)", flow / bare * 100.0);
        Ok(())
    }
}

pub(crate) fn measure() -> Fallible {
    let mut bench = Bench::new(ROWS)?;
    postgres::measure(&bench)?;
    parquet::measure(&mut bench)?;
    topics::measure(&bench)?;
    webhook(&Bench::new(20_000)?)
}

fn webhook(bench: &Bench) -> Fallible {
    let server = WebServer::start(|_| (204, String::new()))?;
    let url = server.url();
    let client = flow_net::Tls::default().client(std::time::Duration::from_secs(30))?;
    let script = format!(
        "CREATE TABLE hook ({COLUMNS}) WITH ('connector' = 'webhook', 'url' = '{url}'); INSERT INTO hook SELECT * FROM payments;"
    );
    let post = |batch: Vec<Payment>| {
        flow_net::wait(async {
            for payment in batch {
                client.post(&url).body(serde_json::to_vec(&payment)?).send().await?.error_for_status()?;
            }
            Ok(())
        })
    };
    bench.compare("webhook, one request at a time", || Ok(script.clone()), || bench.for_batches(1000, post))
}

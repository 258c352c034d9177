//! What one hot key costs a windowed count. Each figure is the best of three runs.

use std::fs::File;
use std::io::{BufWriter, Write};

use flow_core::Fallible;
use flow_testkit::Scratch;

use crate::probes::cost_of;

const ROWS: u64 = 10_000_000;
const KEYS: u64 = 100_000;
const JOB: &str = "
sources:
  in: { file: { path: in }, schema: { key: int64, at: timestamp }, time: { column: at } }
computations:
  counts: { from: in, key: key, window: { tumbling: 10s }, select: [key, count(*) AS n] }
";

/// Both workers have a file to read.
fn rate(is_skewed: bool) -> Fallible<f64> {
    let folder = Scratch::new()?;
    folder.write("job.yaml", JOB)?;
    std::fs::create_dir(folder.path("in"))?;
    for half in 0..2 {
        let mut file = BufWriter::new(File::create(folder.path(format!("in/{half}.jsonl")))?);
        for index in 0..ROWS / 2 {
            let scattered = (2 * index + half).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let key = if is_skewed && index % 2 == 0 { 0 } else { scattered % KEYS };
            writeln!(file, r#"{{"key":{key},"at":{}}}"#, index / 50)?;
        }
        file.into_inner()?.sync_all()?;
    }
    (0..3).try_fold(0.0, |best: f64, _| {
        let cost = cost_of([crate::flow_run(&folder, "--fresh --workers 2")])?;
        Ok(best.max(ROWS as f64 / cost.seconds))
    })
}

pub(crate) fn measure() -> Fallible {
    let (even, skewed) = (rate(false)?, rate(true)?);
    println!(
        "a windowed count of {KEYS} keys: {even:.0} rows a second, and {skewed:.0} with half of all rows on one key"
    );
    Ok(())
}

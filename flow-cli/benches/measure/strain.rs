//! Inputs that would cost by the square of their size, or outgrow the budget, if the engine took no care.

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, wait_until};

use crate::files::{input, run};
use crate::probes::{Cost, cost_of};

const SMALL: &str = "--memory 32MiB";

pub(crate) fn measure() -> Fallible {
    let row = |index: u64| {
        format!(r#"{{"key":"{:016x}{index:020}","at":{index}}}"#, index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    };
    let folder = input(1_000_000, row)?;
    let distinct = "from: in, window: { tumbling: 1d }, select: [count(DISTINCT key) AS n]";
    compare("a million distinct values", |options| run(&folder, "key: string", distinct, options))?;

    let folder = input(300_000, row)?;
    let window = "from: in, key: key, window: { tumbling: 1d }, select: [key, count(*) AS n]";
    compare("300,000 windows that come due together", |options| {
        job(&folder, "file: { path: in.jsonl }, time: { column: at }, max_rate: 60000", window)?;
        cost_of([crate::flow_run(&folder, &format!("--fresh --workers 2 --checkpoint-every 30ms {options}"))])
    })?;

    let folder =
        input(20_000, |index| format!(r#"{{"key":"{index}","text":"{index:020000}","at":{}}}"#, 5 * index))?;
    compare("20,000 rows of 20 kB that wait a minute for the watermark", |options| {
        job(
            &folder,
            "file: { path: in.jsonl }, time: { column: at, out_of_order: 1m }",
            "from: in, key: key, dedupe: { within: 1h }",
        )?;
        cost_of([crate::flow_run(&folder, &format!("--fresh --workers 2 {options}"))])
    })?;
    many_files()
}

fn job(folder: &Scratch, source: &str, computation: &str) -> std::io::Result<()> {
    let source = format!("{{ {source}, schema: {{ key: string, text: string, at: timestamp }} }}");
    folder
        .write("job.yaml", format!("sources: {{ in: {source} }}\ncomputations: {{ c: {{ {computation} }} }}"))
}

fn compare(what: &str, run: impl Fn(&str) -> Fallible<Cost>) -> Fallible {
    let (ample, small) = (run("")?, run(SMALL)?);
    println!(
        "{what}: {:.1} s of processor time; with {SMALL}, {:.1} s and a peak of {} MiB",
        ample.cpu_seconds, small.cpu_seconds, small.peak_mib
    );
    Ok(())
}

fn many_files() -> Fallible {
    const FILES: usize = 20_000;
    let folder = Scratch::new()?;
    (0..FILES).try_for_each(|index| folder.write(format!("in/{index}.jsonl"), "{\"n\":1}\n"))?;
    let mut costs = Vec::new();
    for follow in [false, true] {
        let source = format!("{{ file: {{ path: in, follow: {follow} }}, schema: {{ n: int64 }} }}");
        folder.write("job.yaml", format!("sources: {{ in: {source} }}\nsinks: {{ out: {{ from: in, file: {{ path: out-{follow} }} }} }}"))?;
        let mut running =
            Process::start(&mut crate::flow_run(&folder, "--fresh --workers 2 --checkpoint-every 1s"))?;
        wait_until("all rows are committed", || {
            Ok(!running.is_running()? || folder.committed(format!("out-{follow}"))?.messages().len() == FILES)
        })?;
        costs.push(running.terminate()?.assert(0, &[]).usage.cpu_seconds);
    }
    println!(
        "{FILES} files of one row: {:.1} s of processor time, and {:.1} s with `follow`",
        costs[0], costs[1]
    );
    Ok(())
}

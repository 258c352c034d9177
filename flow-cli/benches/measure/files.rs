//! A job on a generated file.

use std::fs::File;
use std::io::{BufWriter, Write};

use flow_core::Fallible;
use flow_testkit::Scratch;

use crate::probes::{Cost, cost_of};

pub(crate) fn input(rows: u64, line: impl Fn(u64) -> String) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    let mut file = BufWriter::new(File::create(folder.path("in.jsonl"))?);
    (0..rows).try_for_each(|index| writeln!(file, "{}", line(index)))?;
    file.into_inner()?.sync_all()?;
    Ok(folder)
}

/// Runs `computation` on the folder's input.
pub(crate) fn run(folder: &Scratch, schema: &str, computation: &str, options: &str) -> Fallible<Cost> {
    let source = format!(
        "{{ file: {{ path: in.jsonl }}, schema: {{ {schema}, at: timestamp }}, time: {{ column: at }} }}"
    );
    folder.write(
        "job.yaml",
        format!("sources: {{ in: {source} }}\ncomputations: {{ c: {{ {computation} }} }}"),
    )?;
    cost_of([crate::flow_run(folder, &format!("--fresh --workers 2 {options}"))])
}

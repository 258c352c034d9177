//! Numbers the lines of `input.txt` into the folder `numbered`. However often it is killed and run again, each line is there
//! once.

use std::fs::File;
use std::io::{BufRead, BufReader};

use flow_checkpoint::{Checkpointer, Location};
use flow_connector_file::FileSink;
use flow_core::{Clock, Fallible, SystemClock};

fn main() -> Fallible {
    let mut builder = Checkpointer::builder("number-lines");
    let out = builder.sink("out", FileSink::json("numbered"));
    let mut checkpointer = builder.claim(&Location::folder("checkpoints"))?;

    let mut done: usize = checkpointer.restored().map_or(Ok("0"), str::from_utf8)?.parse()?;
    for line in BufReader::new(File::open("input.txt")?).lines().skip(done) {
        done += 1;
        out.write(SystemClock.now(), (done, line?))?;
        if done.is_multiple_of(1000) {
            checkpointer.checkpoint(done.to_string())?;
        }
    }
    Ok(checkpointer.close(done.to_string())?)
}

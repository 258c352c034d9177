//! Reports devices that fall silent. It reads lines such as `1700000000 pump-7` from the file `heartbeats.log`, and each run
//! goes on where the last one stopped.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use flow_core::{Computation, Context, Fallible, Setup, Span, Timer, Timestamp, ValueState};
use flow_state::{Emitted, KeyedProcessor, ProcessorSnapshot};

/// Emits a device once it has sent nothing for a minute.
struct Silence {
    deadline: ValueState<Timestamp>,
}

impl Computation for Silence {
    type Key = String;
    type Input = ();
    type Output = String;

    fn on_message(&mut self, _: (), ctx: &mut Context<Self>) -> Fallible {
        if let Some(earlier) = self.deadline.take(ctx) {
            ctx.cancel_timer(earlier);
        }
        let deadline = ctx.time() + Span::minutes(1);
        self.deadline.set(ctx, deadline);
        ctx.set_timer(deadline);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        self.deadline.clear(ctx);
        ctx.emit(ctx.key()?);
        Ok(())
    }
}

fn report(emitted: Emitted<String>) -> Fallible {
    if let Emitted::Output(device) = emitted {
        println!("{} is silent at {}", device.value, device.time);
    }
    Ok(())
}

fn main() -> Fallible {
    let saved = ProcessorSnapshot::load("snapshot")?;
    let create = |setup: &mut Setup<Silence>| Ok(Silence { deadline: setup.value("deadline")? });
    let mut processor = KeyedProcessor::builder(create).restore(saved.as_ref()).open()?;

    let mut offset = saved.map_or(Ok([0; 8]), |saved| saved.position().try_into()).map(u64::from_le_bytes)?;
    let mut log = BufReader::new(File::open("heartbeats.log")?);
    log.seek(SeekFrom::Start(offset))?;
    let mut line = String::new();
    // A line that is still being written is left for the next run.
    while log.read_line(&mut line)? > 0 && line.ends_with('\n') {
        let (seconds, device) = line.trim().split_once(' ').ok_or("a line is a time and a device")?;
        let time = Timestamp::from_seconds(seconds.parse()?);
        // The log is in order, so each line is also a watermark.
        processor.advance_watermark(time, report)?;
        processor.push(device.to_owned(), time, (), report)?;
        offset += line.len() as u64;
        line.clear();
    }
    Ok(processor.snapshot(offset.to_le_bytes())?.save("snapshot")?)
}

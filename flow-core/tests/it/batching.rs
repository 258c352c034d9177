//! The batching sink.

use std::sync::{Arc, Mutex};

use flow_core::engine::sink_context;
use flow_core::{Barrier, BatchingSink, Fallible, Message, Sink, Span, Timestamp};
use flow_testkit::TestOutput;

#[test]
fn it_flushes_by_size_by_age_and_at_checkpoints_and_never_twice() -> Fallible {
    let batches = Arc::new(Mutex::new(Vec::new()));
    let flushed = batches.clone();
    let sink = BatchingSink::new(move |batch: Vec<u8>| {
        flushed.lock().map(|mut all| all.push(batch)).map_err(|_| "poisoned".into())
    });
    let mut writer =
        sink.max_size(3).max_age(Span::seconds(5)).writer(&sink_context("job", "out", 1, 0, 0))?;
    let messages = |values: &[u8]| {
        values.iter().map(|&value| Message::new(Timestamp::default(), value)).collect::<Vec<_>>()
    };

    writer.write((&mut messages(&[1, 2, 3, 4])).into())?;
    [0, 4].into_iter().try_for_each(|second| writer.tick(Timestamp::from_seconds(second)))?;
    writer.write((&mut messages(&[5])).into())?;
    writer.tick(Timestamp::from_seconds(5))?;
    writer.write((&mut messages(&[6])).into())?;
    writer.prepare(&Barrier::new(1, false))?;
    writer.prepare(&Barrier::new(2, true))?;
    drop(writer);
    TestOutput::from(batches.lock().unwrap().clone()).assert_values([vec![1, 2, 3], vec![4, 5], vec![6]]);
    Ok(())
}

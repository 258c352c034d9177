//! The file sink.

use flow_connector_file::FileSink;
use flow_core::engine::sink_context;
use flow_core::{Barrier, Fallible, Message, Sink, Span, Timestamp};
use flow_runtime::Pipeline;
use flow_testkit::{PipelineHarness, Scratch, TestSource, assert_mentions, for_seeds};

#[test]
fn output_is_exactly_once_through_crashes_and_old_owners_however_files_roll() {
    for_seeds(30, |random| {
        let (folder, flow) = (Scratch::new()?, Pipeline::new("job"));
        let sink = FileSink::json(folder.path("out"));
        let sink = random.pick(&[sink.clone(), sink.clone().roll_size(60), sink.roll_age(Span::millis(40))]);
        flow.source("in", TestSource::partitioned([0..100, 100..200])).sink("out", sink);
        PipelineHarness::new(random.seed())
            .workers(1..=3)
            .crashes(3)
            .old_owners(1)
            .storage_failures(0.02)
            .run(flow)?;
        folder.committed("out")?.assert_unordered((0..200).map(|number| number.to_string()));
        for file in folder.files("out")?.iter().filter(|file| file.to_string_lossy().starts_with("out/part-"))
        {
            assert_ne!(folder.path(file).metadata()?.len(), 0);
        }
        Ok(())
    });
}

#[test]
fn files_roll_by_size_whatever_the_checkpoints() -> Fallible {
    let (folder, flow) = (Scratch::new()?, Pipeline::new("job"));
    flow.source("in", TestSource::new(100..200))
        .sink("out", FileSink::json(folder.path("out")).roll_size(160));
    PipelineHarness::new(0).run(flow)?;
    let sizes = folder
        .files("out")?
        .iter()
        .map(|file| Ok(folder.path(file).metadata()?.len()))
        .collect::<Fallible<Vec<_>>>()?;
    assert_eq!(sizes, [160, 160, 80]);
    Ok(())
}

#[test]
fn a_commit_can_be_repeated_but_not_made_of_a_file_that_is_gone() -> Fallible {
    let folder = Scratch::new()?;
    let sink: &dyn Sink<u8> = &FileSink::json(folder.path("out"));
    let mut writer = sink.writer(&sink_context("job", "out", 1, 0, 0))?;
    writer.write((&mut vec![Message::new(Timestamp::default(), 7)]).into())?;
    let prepared = writer.prepare(&Barrier::new(1, false))?.remove(0);
    folder.committed("out")?.assert_empty();
    (0..2).try_for_each(|_| sink.commit(prepared.bytes()))?;
    folder.committed("out")?.assert_values(["7".to_owned()]);
    assert_mentions(sink.check_unused().unwrap_err(), &["earlier output"]);
    std::fs::remove_file(folder.path(&folder.files("out")?[0]))?;
    assert_mentions(sink.commit(prepared.bytes()).unwrap_err(), &["is gone"]);
    Ok(())
}

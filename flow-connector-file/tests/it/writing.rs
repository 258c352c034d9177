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

/// A sink with the number 7 prepared, in a file that is closed or, if it `rolls`, still open.
fn prepared(folder: &Scratch, rolls: bool) -> Fallible<(Box<dyn Sink<u8>>, Vec<u8>)> {
    let sink = FileSink::json(folder.path("out"));
    let sink: Box<dyn Sink<u8>> = Box::new(if rolls { sink.roll_size(1000) } else { sink });
    let mut writer = sink.writer(&sink_context("job", "out", 1, 0, 0))?;
    writer.write((&mut vec![Message::new(Timestamp::default(), 7)]).into())?;
    Ok((sink, writer.prepare(&Barrier::new(1, false))?.remove(0).bytes().to_vec()))
}

#[test]
fn a_commit_is_known_to_have_happened_after_its_file_was_moved_away() -> Fallible {
    for rolls in [false, true] {
        let folder = Scratch::new()?;
        let (sink, work) = prepared(&folder, rolls)?;
        folder.committed("out")?.assert_empty();
        (0..2).try_for_each(|_| sink.commit(&work))?;
        folder.committed("out")?.assert_values(["7".to_owned()]);
        assert_mentions(sink.check_unused().unwrap_err(), &["earlier output"]);

        std::fs::remove_file(folder.path(folder.files("out")?.pop().ok_or("no file")?))?;
        sink.commit(&work)?;
        assert!(folder.files("out")?.iter().all(|file| file.starts_with("out/.flow-ledger")));
    }
    Ok(())
}

#[test]
fn a_pending_file_that_is_damaged_or_gone_is_not_committed_and_leaves_no_copy() -> Fallible {
    for rolls in [false, true] {
        let folder = Scratch::new()?;
        let (sink, work) = prepared(&folder, rolls)?;
        let pending = folder.files("out")?;
        folder.write(&pending[0], "8\n")?;
        assert_mentions(sink.commit(&work).unwrap_err(), &["is damaged"]);
        assert_eq!(folder.files("out")?, pending);
        std::fs::remove_file(folder.path(&pending[0]))?;
        assert_mentions(sink.commit(&work).unwrap_err(), &["is gone"]);
    }
    Ok(())
}

#[test]
fn a_folder_whose_name_is_not_utf_8_is_resumed_in() -> Fallible {
    let (folder, flow) = (Scratch::new()?, Pipeline::new("job"));
    let name = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9");
    flow.source("in", TestSource::new(0..100))
        .sink("out", FileSink::json(folder.path(name)).roll_size(1 << 20));
    PipelineHarness::new(0).crashes(3).run(flow)?;
    folder.committed(name)?.assert_unordered((0..100).map(|number| number.to_string()));
    Ok(())
}

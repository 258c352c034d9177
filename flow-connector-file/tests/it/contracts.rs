//! The source and the sink against their contracts, and the source with no job around it.

use flow_connector_file::{FileSink, FileSource};
use flow_core::{Fallible, SourceReader, Span};
use flow_testkit::{Scratch, TestOutput, check_sink, check_source};

#[test]
fn the_source_and_the_sink_keep_their_contracts() -> Fallible {
    let folder = Scratch::new()?;
    let committed = || folder.committed("out")?.values().iter().map(|line| Ok(line.parse()?)).collect();
    check_sink(|| FileSink::json(folder.path("out")), 0..9_u64, committed)?;
    check_source(|| FileSource::json::<u64>(folder.path("out")))?.assert_unordered(0..9);
    Ok(())
}

#[test]
fn a_reader_follows_more_files_than_may_be_open() -> Fallible {
    const FILES: u64 = 600;
    let folder = Scratch::new()?;
    (0..FILES).try_for_each(|number| folder.write(format!("in/{number}.jsonl"), format!("{number}\n")))?;
    let mut reader = SourceReader::open(FileSource::json::<u64>(folder.path("in")).follow(true), None)?;
    let mut read = Vec::new();
    for count in [FILES, FILES + 1] {
        flow_testkit::wait_until("all is read", || {
            while let records @ [_, ..] = &reader.poll(Span::millis(50))?[..] {
                read.extend(records.iter().cloned().collect::<Result<Vec<_>, _>>()?);
            }
            Ok(read.len() as u64 >= count)
        })?;
        folder.append("in/7.jsonl", format!("{count}\n"))?;
    }
    TestOutput::from(read).assert_unordered(0..=FILES);
    Ok(())
}

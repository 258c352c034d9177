//! A source in one's own loop.

use flow_core::{ErrorKind, Fallible, SourceReader, Span};
use flow_testkit::{TestOutput, TestSource};

#[test]
fn a_reader_that_is_reopened_after_every_poll_gives_each_record_once() -> Fallible {
    let source = TestSource::partitioned([0..3000, 3000..3001, 3001..3001]);
    let mut reader = SourceReader::open(source.clone(), None)?;
    let mut all = Vec::new();
    while !reader.is_finished() {
        for record in reader.poll(Span::ZERO)? {
            all.push(record?);
        }
        reader = SourceReader::open(source.clone(), Some(&reader.positions()))?;
    }
    TestOutput::from(all).assert_unordered(0..3001);
    Ok(())
}

#[test]
fn later_records_and_bad_rows_come_as_they_are_written() -> Fallible {
    let source = TestSource::live(1);
    let mut reader = SourceReader::open(source.clone(), None)?;
    assert_eq!(reader.poll(Span::millis(1))?, []);
    source.push(0, 'a');
    source.push_bad_row(0, "it is torn", "{");
    assert!(matches!(&reader.poll(Span::ZERO)?[..], [Ok('a'), Err(row)] if row.raw == "{"));
    source.end();
    assert!(reader.poll(Span::minutes(1))?.is_empty() && reader.is_finished());
    Ok(())
}

#[test]
fn the_sample_of_version_1_opens_and_other_bytes_are_refused() -> Fallible {
    let source = TestSource::partitioned([0..3, 3..6]);
    let sample = b"\x01\x0a\x08\x0a\x010\x12\x03\x0a\x012\x0a\x0a\x0a\x011\x12\x05\x0a\x013\x10\x01";
    let mut reader = SourceReader::open(source.clone(), Some(sample))?;
    assert_eq!(reader.poll(Span::ZERO)?, [Ok(2)]);
    assert!(reader.is_finished());
    for other in [&b""[..], b"\x02", b"\x01\xff"] {
        assert_eq!(
            SourceReader::open(source.clone(), Some(other)).err().ok_or("it opened")?.kind(),
            ErrorKind::Damaged
        );
    }
    Ok(())
}

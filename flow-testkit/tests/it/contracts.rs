//! The checks of a source and of a sink, each against the bugs that it is there to find.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flow_core::{
    Barrier, Fallible, Fetch, Messages, Partition, Prepared, Progress, Sink, SinkContext, SinkWriter, Source,
    SourceContext,
};
use flow_testkit::{TestSink, TestSource, assert_mentions, check_sink, check_source};

#[test]
fn the_test_source_and_the_test_sink_keep_their_contracts() -> Fallible {
    let source = TestSource::partitioned([0..9, 9..12]);
    source.push_bad_row(0, "it is torn", "{");
    check_source(|| source.clone())?.assert_values(0..12);
    let sink = TestSink::new();
    check_sink(|| sink.clone(), 0..7, || Ok(sink.output().values()))
}

#[derive(Clone, Copy, PartialEq)]
enum SourceBug {
    PositionOfLastRecord,
    ForgetsPositionUntilPolled,
}

struct Counting {
    bug: SourceBug,
    next: u8,
    is_polled: bool,
}

impl Source for Counting {
    type Record = u8;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok(vec!["only".to_owned()])
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<u8>>> {
        Ok(Box::new(Self { next: context.position().map_or(0, |bytes| bytes[0]), ..*self }))
    }

    fn is_bounded(&self) -> bool {
        true
    }
}

impl Partition<u8> for Counting {
    fn poll(&mut self, fetch: &mut Fetch<'_, u8>) -> Fallible<Progress> {
        self.is_polled = true;
        fetch.push(self.next, 1, &0)?;
        self.next += 1;
        Ok(if self.next < 9 { Progress::More } else { Progress::Finished })
    }

    fn position(&self) -> Vec<u8> {
        match self.bug {
            SourceBug::PositionOfLastRecord => vec![self.next.saturating_sub(1)],
            SourceBug::ForgetsPositionUntilPolled => vec![if self.is_polled { self.next } else { 0 }],
        }
    }
}

#[test]
fn a_wrong_position_is_found() -> Fallible {
    let cases = [
        (SourceBug::PositionOfLastRecord, "reopened after 1 rows"),
        (SourceBug::ForgetsPositionUntilPolled, "reopened twice"),
    ];
    for (bug, message) in cases {
        let outcome = check_source(|| Counting { bug, next: 0, is_polled: false });
        assert_mentions(outcome.err().ok_or("it passed")?, &["`only`", message]);
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum SinkBug {
    None,
    WritesThrough,
    RepeatsCommits,
    AbortsAllClaims,
}

#[derive(Default)]
struct Tables {
    /// By claim and checkpoint.
    staged: BTreeMap<[u8; 2], Vec<u8>>,
    visible: Vec<u8>,
}

#[derive(Clone)]
struct Staging(SinkBug, Arc<Mutex<Tables>>);

impl Staging {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink<u8> for Staging {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<u8>>> {
        Ok(Box::new(Stager { sink: self.clone(), claim: context.claim_number() as u8, written: Vec::new() }))
    }

    fn commit(&self, id: &[u8]) -> Fallible {
        let tables = &mut *self.tables();
        let rows = if self.0 == SinkBug::RepeatsCommits {
            tables.staged.get(id).cloned()
        } else {
            tables.staged.remove(id)
        };
        tables.visible.extend(rows.unwrap_or_default());
        Ok(())
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        let spares =
            |claim: u8| self.0 != SinkBug::AbortsAllClaims && u64::from(claim) >= context.claim_number();
        self.tables().staged.retain(|[claim, _], _| spares(*claim));
        Ok(())
    }
}

struct Stager {
    sink: Staging,
    claim: u8,
    written: Vec<u8>,
}

impl SinkWriter<u8> for Stager {
    fn write(&mut self, messages: Messages<'_, u8>) -> Fallible {
        self.written.extend(messages.map(|message| message.value));
        if self.sink.0 == SinkBug::WritesThrough {
            self.sink.tables().visible.append(&mut self.written);
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        let id = [self.claim, barrier.checkpoint() as u8];
        self.sink.tables().staged.insert(id, std::mem::take(&mut self.written));
        Ok(vec![Prepared::new(id)])
    }
}

#[test]
fn each_way_to_break_exactly_once_is_found() -> Fallible {
    let check = |bug| {
        let sink = Staging(bug, Arc::default());
        check_sink(|| sink.clone(), 0..6, || Ok(sink.tables().visible.clone()))
    };
    check(SinkBug::None)?;
    for (bug, message) in [
        (SinkBug::WritesThrough, "before any commit"),
        (SinkBug::RepeatsCommits, "after repeated commits"),
        (SinkBug::AbortsAllClaims, "must spare the work of a higher claim"),
    ] {
        assert_mentions(check(bug).err().ok_or("it passed")?, &[message]);
    }
    Ok(())
}

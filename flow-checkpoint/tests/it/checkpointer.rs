//! A checkpointer in one's own loop.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use flow_checkpoint::{
    BoxFuture, Bytes, Checkpointer, Location, PathIsTaken, SinkHandle, Storage, list_checkpoints,
};
use flow_core::{BatchingSink, ErrorKind, Fallible, Result, Timestamp};
use flow_testkit::{Process, Scratch, TestSink, assert_mentions, for_seeds, wait_until};

fn claim(location: &Location, sink: &TestSink<u8>) -> Result<(Checkpointer, SinkHandle<u8>)> {
    let mut builder = Checkpointer::builder("job");
    let out = builder.sink("out", sink.clone());
    Ok((builder.claim(location)?, out))
}

fn write(out: &SinkHandle<u8>, number: u8) -> Result<()> {
    out.write(Timestamp::default(), number)
}

#[test]
fn every_record_is_committed_once_through_crashes_and_failed_commits() {
    for_seeds(5, |random| {
        let location = Location::in_memory();
        let sink = TestSink::new().failing(0.1, random.seed());
        'starts: loop {
            let Ok((mut checkpointer, out)) = claim(&location, &sink) else { continue };
            for number in checkpointer.restored().map_or(0, |bytes| bytes[0])..30 {
                write(&out, number)?;
                if random.chance(0.1)
                    || (random.chance(0.3) && checkpointer.checkpoint([number + 1]).is_err())
                {
                    continue 'starts;
                }
            }
            if checkpointer.close([30]).is_ok() {
                break;
            }
        }
        sink.output().assert_values(0..30);
        Ok(())
    });
}

#[test]
fn a_replaced_owner_commits_nothing_and_takes_no_more() -> Fallible {
    let (location, sink) = (Location::in_memory(), TestSink::new());
    let (mut old, old_out) = claim(&location, &sink)?;
    write(&old_out, 1)?;
    let (new, new_out) = claim(&location, &sink)?;
    assert_eq!(old.checkpoint([1]).err().ok_or("it was stored")?.kind(), ErrorKind::Replaced);
    assert_mentions(write(&old_out, 2).err().ok_or("it was taken")?, &["`out`", "takes no records"]);
    assert_mentions(old.checkpoint([1]).err().ok_or("it was stored")?, &["claim the location again"]);

    write(&new_out, 3)?;
    new.close([3])?;
    sink.output().assert_values([3]);
    assert!(write(&new_out, 4).is_err());
    Ok(())
}

#[test]
fn a_mistaken_claim_leaves_the_owner_alone() -> Fallible {
    let (location, sink) = (Location::in_memory(), TestSink::new());
    let (mut owner, out) = claim(&location, &sink)?;
    write(&out, 1)?;
    owner.checkpoint([1])?;
    let refusal = |name| Checkpointer::builder(name).claim(&location).err().ok_or("it was claimed");
    assert_mentions(refusal("other")?, &["`job`", "a place of its own"]);
    assert_mentions(refusal("job")?, &["uncommitted output of a sink `out`"]);
    assert_mentions(owner.checkpoint(vec![0; 17 << 20]).err().ok_or("it was stored")?, &["16777216 bytes"]);
    owner.close([2])?;
    assert_eq!(Checkpointer::builder("other").fresh(true).claim(&location)?.restored(), None);
    Ok(())
}

#[test]
fn a_failed_write_fails_the_next_checkpoint() -> Fallible {
    let mut builder = Checkpointer::builder("job");
    let out = builder.sink("out", BatchingSink::new(|_: Vec<u8>| Err("the disk is full".into())).max_size(1));
    let mut checkpointer = builder.claim(&Location::in_memory())?;
    assert_mentions(write(&out, 1).err().ok_or("it was taken")?, &["the disk is full"]);
    assert_mentions(checkpointer.checkpoint([1]).err().ok_or("it was stored")?, &["a write has failed"]);
    Ok(())
}

#[derive(Default)]
struct OwnStorage(Mutex<BTreeMap<String, Bytes>>);

impl OwnStorage {
    fn with<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut BTreeMap<String, Bytes>) -> Fallible<T>,
    ) -> BoxFuture<'_, Fallible<T>> {
        Box::pin(ready(
            self.0.lock().map_err(|error| error.to_string().into()).and_then(|mut files| call(&mut files)),
        ))
    }
}

impl Storage for OwnStorage {
    fn name_of(&self, path: &str) -> String {
        format!("own:{path}")
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        self.with(|files| Ok(files.get(path).cloned()))
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.with(|files| {
            files.insert(path.to_owned(), bytes);
            Ok(())
        })
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.with(|files| match files.contains_key(path) {
            true => Err(PathIsTaken.into()),
            false => {
                files.insert(path.to_owned(), bytes);
                Ok(())
            }
        })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        self.with(|files| Ok(files.keys().filter(|path| path.starts_with(folder)).cloned().collect()))
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.with(|files| {
            files.remove(path);
            Ok(())
        })
    }
}

#[test]
fn a_storage_of_ones_own_is_listed_and_cleaned_even_from_inside_another_runtime() -> Fallible {
    let location = Location::from_storage(Arc::new(OwnStorage::default()));
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let mut checkpointer = Checkpointer::builder("job").claim(&location)?;
        (1..=4).try_for_each(|number| checkpointer.checkpoint([number]))?;
        checkpointer.close([5])
    })?;
    let kept: Vec<_> =
        list_checkpoints(&location)?.into_iter().map(|one| (one.checkpoint, one.contents)).collect();
    assert_eq!(kept, [(4, Some(vec![4])), (5, Some(vec![5]))]);
    Ok(())
}

#[test]
fn the_example_numbers_each_line_once_though_it_is_killed() -> Fallible {
    const LINES: usize = 30_500;
    let folder = Scratch::new()?;
    folder.write("input.txt", "a\n".repeat(LINES))?;
    for committed in [2000, 9000] {
        let run = Process::start(&mut folder.example("number_lines")?)?;
        wait_until("it has committed", || {
            Ok(folder.committed("numbered").is_ok_and(|lines| lines.messages().len() >= committed))
        })?;
        run.kill()?;
    }
    Process::run(&mut folder.example("number_lines")?)?.assert(0, &[]);
    folder.committed("numbered")?.assert_unordered((1..=LINES).map(|number| format!("[{number},\"a\"]")));
    Ok(())
}

/// The example wrote the sample after two lines.
#[test]
fn the_sample_of_version_1_opens() -> Fallible {
    let folder = Scratch::new()?;
    folder.copy_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/bytes-1"), "checkpoints")?;
    let checkpointer =
        Checkpointer::builder("number-lines").claim(&Location::folder(folder.path("checkpoints")))?;
    assert_eq!(checkpointer.restored(), Some(&b"2"[..]));
    Ok(())
}

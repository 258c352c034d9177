//! Fencing, and manifests that cannot be trusted.

use std::sync::Arc;

use bytes::Bytes;
use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Chain, Manifest, MemoryStorage, newest};
use flow_core::{ErrorKind, Fallible};
use flow_testkit::assert_mentions;
use futures::executor::block_on;
use futures::future::BoxFuture;

const SECOND: &str = "manifests/00000000000000000002";

fn claim(storage: &Arc<MemoryStorage>, token: u64) -> Fallible<Chain> {
    let claimed = block_on(Chain::claim(storage.clone(), token, false, |newest, _| async {
        Ok(Some(newest.unwrap_or_default()))
    }))?;
    Ok(claimed.ok_or("the job was left alone")?)
}

fn append(chain: &mut Chain, checkpoint: u64) -> flow_core::Result<()> {
    block_on(chain.append(Manifest { checkpoint, ..chain.latest().clone() }))
}

#[test]
fn a_successor_goes_on_from_the_newest_manifest_and_stops_the_old_owner() -> Fallible {
    let storage = Arc::default();
    let mut old = claim(&storage, 1)?;
    append(&mut old, 7)?;
    let mut new = claim(&storage, 2)?;
    assert_eq!((new.latest().checkpoint, new.latest().claim()), (7, 3));
    assert_eq!(append(&mut old, 8).map_err(|error| error.kind()), Err(ErrorKind::Replaced));
    Ok(append(&mut new, 8)?)
}

#[test]
fn any_damage_to_the_newest_manifest_is_an_error_that_names_it() -> Fallible {
    let storage: Arc<MemoryStorage> = Arc::default();
    append(&mut claim(&storage, 1)?, 7)?;
    let whole = block_on(storage.get(SECOND))?.ok_or("no second manifest")?.to_vec();
    let flipped = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 0x40], &whole[at + 1..]].concat());
    for damaged in flipped.chain((0..whole.len()).map(|len| whole[..len].to_vec())) {
        block_on(storage.put(SECOND, damaged.into()))?;
        let error = block_on(newest(&*storage)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert_mentions(error, &[SECOND]);
    }
    block_on(storage.put(SECOND, [&whole[..8], &[2], &whole[9..]].concat().into()))?;
    assert_mentions(block_on(newest(&*storage)).unwrap_err(), &[SECOND, "version 2", "newer"]);
    Ok(())
}

/// As a server that ignores `If-None-Match`.
#[derive(Default)]
struct Overwriting(MemoryStorage);

impl Storage for Overwriting {
    fn name_of(&self, path: &str) -> String {
        self.0.name_of(path)
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        self.0.get(path)
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.0.put(path, bytes)
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.0.put(path, bytes)
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        self.0.list(folder)
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.0.delete(path)
    }
}

#[test]
fn a_store_that_cannot_fence_is_refused_at_the_claim() {
    let claimed = Chain::claim(Arc::new(Overwriting::default()), 1, false, |_, _| async {
        Ok(Some(Manifest::default()))
    });
    assert_mentions(block_on(claimed).map(drop).unwrap_err(), &["If-None-Match"]);
}

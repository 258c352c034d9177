//! The second phase: gives a hidden file its committed name, once.
//!
//! A rename can succeed only once, whoever tries it. The receipt that is written just before it tells a file that was
//! committed, and perhaps moved away since, from one that is lost.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};

use flow_core::Fallible;
use xxhash_rust::xxh3::Xxh3Default;

use super::folder::{Folder, sync};
use super::ledger::Ledger;
use super::part::{self, Part};
use crate::error::FileError;

pub(super) fn persist(folder: &Folder, part: &Part) -> Fallible {
    match sync(&folder.path(&part.hidden)) {
        Err(error) if !is_committed(folder, part)? => Err(error),
        _ => sync(&folder.0),
    }
}

/// With `verifies`, the file is read first: it has lain there while no job looked after it.
pub(super) fn commit(folder: &Folder, part: &Part, verifies: bool) -> Fallible {
    if folder.has(&part.committed)? {
        Ledger::of(folder).record(&part.id()?)?;
        return sync(&folder.0);
    }
    let ready = if part.still_open { format!("{}-ready", part.hidden) } else { part.hidden.clone() };
    if part.still_open {
        copy_covered_start(folder, part, &ready)?;
    }
    let verified = match folder.path(&ready).metadata() {
        Ok(found) if found.len() != part.size => Err(ErrorKind::InvalidData.into()),
        Ok(_) if verifies => {
            File::open(folder.path(&ready)).and_then(|file| copy_checked(file, part, io::sink()))
        }
        found => found.map(drop),
    };
    let target = Folder(folder.path(part.committed.rsplit_once('/').map_or("", |(folders, _)| folders)));
    if verified.is_ok() {
        target.create()?;
        Ledger::of(folder).record(&part.id()?)?;
    }
    match verified.and_then(|()| fs::rename(folder.path(&ready), folder.path(&part.committed))) {
        Err(error) if error.kind() != ErrorKind::NotFound || !is_committed(folder, part)? => {
            Err(failure(folder, part, error))
        }
        Ok(()) if part.committed.contains('/') => sync(&target.0).and(sync(&folder.0)),
        _ => sync(&folder.0),
    }
}

fn is_committed(folder: &Folder, part: &Part) -> Fallible<bool> {
    Ok(folder.has(&part.committed)? || Ledger::of(folder).covers(&part.id()?)?)
}

fn failure(folder: &Folder, part: &Part, error: io::Error) -> flow_core::BoxError {
    let (file, committed) = (folder.path(&part.hidden), folder.path(&part.committed));
    match error.kind() {
        ErrorKind::NotFound => FileError::Lost { file, committed }.boxed(),
        ErrorKind::InvalidData => FileError::Damaged { file, committed }.boxed(),
        _ => FileError::writing(&committed)(error),
    }
}

/// Leaves what the checkpoint covers of an open file as `ready`, and nothing from which it could be made again. It is a
/// copy, since a paused owner may yet write to the file itself.
fn copy_covered_start(folder: &Folder, part: &Part, ready: &str) -> Fallible {
    let copies = format!("{}-copy-", part.hidden);
    let remove_copies = || {
        folder
            .names()?
            .iter()
            .filter(|name| name.starts_with(&copies))
            .try_for_each(|name| folder.remove(name))
    };
    // Copies that a crash has left may be what fills the disk.
    remove_copies()?;
    if !folder.has(ready)? && folder.has(&part.hidden)? {
        let copy = format!("{copies}{:x}", RandomState::new().hash_one(()));
        let copied = File::create_new(folder.path(&copy)).and_then(|target| {
            copy_checked(File::open(folder.path(&part.hidden))?, part, &target)?;
            target.sync_all()?;
            fs::rename(folder.path(&copy), folder.path(ready))
        });
        match copied {
            Ok(()) => sync(&folder.0)?,
            // Another owner is at the same work. If it is not done yet, a later try will see how it went.
            Err(error) if error.kind() == ErrorKind::NotFound && folder.has(&part.hidden)? => {
                return Err(FileError::writing(&folder.path(&copy))(error));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return folder.remove(&copy).and(Err(failure(folder, part, error))),
        }
    }
    // In this order: an owner that has opened the file has made its copy's name before.
    folder.remove(&part.hidden)?;
    remove_copies()?;
    sync(&folder.0)
}

/// Fails with `InvalidData` unless the file starts with what the checkpoint covers.
fn copy_checked(file: File, part: &Part, mut target: impl Write) -> io::Result<()> {
    let (mut covered, mut hasher, mut chunk) = (file.take(part.size), Xxh3Default::new(), Vec::new());
    while covered.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        target.write_all(&chunk)?;
        chunk.clear();
    }
    let is_whole = covered.limit() == 0 && part.checksum.is_none_or(|checksum| checksum == hasher.digest());
    if is_whole { Ok(()) } else { Err(ErrorKind::InvalidData.into()) }
}

/// Removes the hidden files of earlier owners, which no checkpoint covers any more. One of those has had our own claim
/// number if older checkpoints have been restored.
pub(super) fn abort_uncovered(folder: &Folder, context: &flow_core::SinkContext) -> Fallible {
    let owner = part::owner(context);
    let is_earlier = |name: &&String| {
        part::claim_of_hidden(name, &owner).is_some_and(|claim| claim <= context.claim_number())
    };
    folder.names()?.iter().filter(is_earlier).try_for_each(|name| folder.remove(name))
}

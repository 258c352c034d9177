//! The second phase: syncing, renaming and clearing up in a sink's folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flow_core::{Fallible, SinkContext};

use super::part::{self, Part};
use crate::error::FileError;

#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

fn sync(path: &Path) -> Fallible {
    File::open(path).and_then(|file| file.sync_all()).map_err(FileError::writing(path))
}

fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag, but have links.
        Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOSYS | rustix::io::Errno::NOTSUP) => {
            fs::hard_link(from, to).and_then(|()| fs::remove_file(from))
        }
        outcome => Ok(outcome?),
    }
}

impl Folder {
    pub(super) fn create(&self) -> Fallible {
        if !self.0.is_dir() {
            fs::create_dir_all(&self.0).map_err(FileError::writing(&self.0))?;
            sync(&self.0.join(".."))?;
        }
        Ok(())
    }

    fn names(&self) -> Fallible<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => {
                entries.and_then(|entries| entries.map(name).collect()).map_err(FileError::writing(&self.0))
            }
        }
    }

    pub(super) fn check_unused(&self) -> Fallible {
        match self.names()?.into_iter().find(|name| name.starts_with("part-")) {
            Some(example) => Err(FileError::Used { folder: self.0.display().to_string(), example }.boxed()),
            None => Ok(()),
        }
    }

    pub(super) fn persist(&self, part: &Part) -> Fallible {
        sync(&self.0.join(&part.hidden))
            .or_else(|error| sync(&self.0.join(&part.committed)).or(Err(error)))?;
        sync(&self.0)
    }

    pub(super) fn commit(&self, part: &Part) -> Fallible {
        let (hidden, committed) = (self.0.join(&part.hidden), self.0.join(&part.committed));
        let outcome = match hidden.metadata() {
            _ if committed.exists() => Ok(()),
            Ok(found) if found.len() < part.size => Err(ErrorKind::NotFound.into()),
            Ok(_) if part.still_open => commit_start_of(&hidden, part.size, &committed),
            found => found.and_then(|_| rename_unless_taken(&hidden, &committed)),
        };
        match outcome {
            // Another owner may have got there first.
            Err(error) if !committed.exists() => Err(match error.kind() {
                ErrorKind::NotFound => FileError::Lost { file: hidden.display().to_string() }.boxed(),
                _ => FileError::writing(&committed)(error),
            }),
            _ => sync(&self.0),
        }
    }

    pub(super) fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        let prefix = part::prefix(context);
        let earlier =
            |name: &str| part::numbers_in(name, &prefix).filter(|(claim, _)| *claim < context.claim_number());
        for name in self.names()? {
            let path = self.0.join(&name);
            if earlier(&name).is_some_and(|(_, checkpoint)| checkpoint > context.resumed_from()) {
                return Err(FileError::Ahead {
                    file: path.display().to_string(),
                    checkpoint: context.resumed_from(),
                }
                .boxed());
            }
            if name.strip_prefix('.').and_then(earlier).is_some()
                && let Err(error) = fs::remove_file(&path)
                && error.kind() != ErrorKind::NotFound
            {
                return Err(FileError::writing(&path)(error));
            }
        }
        Ok(())
    }
}

/// Commits a copy, since a paused owner may yet write to the file itself.
fn commit_start_of(hidden: &Path, size: u64, committed: &Path) -> io::Result<()> {
    let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    let copy = PathBuf::from(format!("{}-copy-{unique:x}", hidden.display()));
    let mut target = File::create_new(&copy)?;
    io::copy(&mut File::open(hidden)?.take(size), &mut target)?;
    target.sync_all()?;
    rename_unless_taken(&copy, committed)
}

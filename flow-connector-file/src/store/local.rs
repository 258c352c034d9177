//! A store on this machine.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_core::{Clock, Fallible, Span, SystemClock, Timestamp};
use flow_format::FileBytes;

use super::{Backend, Version, WriteFile};
use crate::error::FileError;
use crate::sink::folder::{Folder, sync};
use crate::source::listing;

/// A followed file counts as whole once it has not changed for this long.
const SETTLES_AFTER: Span = Span::seconds(3);
const UNFINISHED: &str = ".flow-unfinished-";

pub(super) struct Local {
    pub(super) base: PathBuf,
    pub(super) path: PathBuf,
}

struct Opened(File, u64);

impl FileBytes for Opened {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }
}

impl Local {
    fn root(&self) -> Folder {
        Folder(self.base.join(&self.path))
    }

    /// Says whether to go on.
    fn walk_on(&self, folder: &str, visit: &mut dyn FnMut(&str) -> bool) -> Fallible<bool> {
        for name in Folder(self.root().path(folder)).names()? {
            let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            let is_folder = self.root().path(&path).symlink_metadata().is_ok_and(|found| found.is_dir());
            if !(if is_folder { self.walk_on(&path, visit)? } else { visit(&path) }) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Backend for Local {
    fn source_name(&self, name: &str) -> String {
        name.to_owned()
    }

    fn list(&self, follows: bool) -> Fallible<Vec<(String, Version)>> {
        let now = SystemClock.now();
        let mut files = Vec::new();
        for name in listing::list(&self.base, &self.path, follows)? {
            let found = match self.base.join(&name).metadata() {
                Err(error) if follows && error.kind() == io::ErrorKind::NotFound => continue,
                found => found.map_err(FileError::reading(&name))?,
            };
            let age = now - Timestamp::from_seconds(found.mtime());
            if !follows || !(-SETTLES_AFTER..SETTLES_AFTER).contains(&age) {
                files.push((name, Version { size: found.len(), tag: None }));
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str, _: Arc<AtomicBool>) -> Fallible<(Arc<dyn FileBytes>, Version)> {
        let open = || {
            let file = File::open(self.base.join(name))?;
            let size = file.metadata()?.len();
            let file = Opened(file, size);
            let end = file.read_at(size.saturating_sub(4096), size.min(4096) as usize)?;
            let tag = Some(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&end)));
            io::Result::Ok((Arc::new(file) as Arc<dyn FileBytes>, Version { size, tag }))
        };
        open().map_err(FileError::reading(name))
    }

    fn sink_name(&self, path: &str) -> PathBuf {
        if path.is_empty() { self.root().0 } else { self.root().path(path) }
    }

    fn walk(&self, folder: &str, visit: &mut dyn FnMut(&str) -> bool) -> Fallible {
        self.walk_on(folder, visit).map(drop)
    }

    fn put(&self, path: &str, write: WriteFile<'_>) -> Fallible {
        let root = self.root();
        if root.has(path)? {
            return Ok(());
        }
        root.create()?;
        let unfinished = format!("{UNFINISHED}{:016x}", RandomState::new().hash_one(path));
        let target = root.path(path);
        let mut put = || {
            let failed = FileError::writing(&target);
            let mut file = BufWriter::with_capacity(
                256 << 10,
                File::create_new(root.path(&unfinished)).map_err(&failed)?,
            );
            write(&mut file)?;
            file.into_inner().map_err(io::Error::from).and_then(|file| file.sync_all()).map_err(&failed)?;
            let folder = Folder(root.path(path.rsplit_once('/').map_or("", |(folders, _)| folders)));
            folder.create()?;
            fs::rename(root.path(&unfinished), &target).map_err(&failed)?;
            sync(&folder.0)
        };
        put().inspect_err(|_| drop(root.remove(&unfinished)))
    }

    fn delete(&self, path: &str) -> Fallible {
        self.root().remove(path)?;
        // Only an empty folder can be removed this way.
        path.rsplit_once('/').inspect(|(folder, _)| drop(fs::remove_dir(self.root().path(folder))));
        Ok(())
    }

    /// If another sink is still writing one of them, its commit fails and is made again.
    fn sweep(&self) {
        let names = self.root().names().unwrap_or_default();
        names
            .iter()
            .filter(|name| name.starts_with(UNFINISHED))
            .for_each(|name| drop(self.root().remove(name)));
    }
}

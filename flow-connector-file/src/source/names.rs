//! A file that is not followed is known by its name, so one that turns up under a second name would be read twice.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::error::FileError;

/// The inode, and the time of birth in nanoseconds, without which a new file could have an old one's inode. It is 0
/// where the file system does not keep it.
pub(super) type FileId = (u64, u64);

pub(super) fn file_id(file: &Metadata) -> FileId {
    let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (file.ino(), born.unwrap_or_default().as_nanos() as u64)
}

/// The files of the last listing, or before the first those of the checkpoint.
#[derive(Default)]
pub(super) struct Names {
    known: BTreeMap<String, Option<FileId>>,
    from_checkpoint: bool,
}

impl Names {
    pub(super) fn stored(known: BTreeMap<String, Option<FileId>>) -> Self {
        Self { known, from_checkpoint: true }
    }

    /// Takes the next listing, which is sorted.
    pub(super) fn update(&mut self, base: &Path, listed: &[String]) -> Result<(), FileError> {
        let mut new = listed.iter().filter(|name| !self.known.contains_key(*name)).peekable();
        if let Some(&file) = new.peek().filter(|_| self.from_checkpoint)
            && let Some(stored) = self
                .known
                .keys()
                .find(|name| listed.binary_search(name).is_err() && base.join(name).is_file())
        {
            return Err(FileError::Respelled { stored: stored.clone(), file: file.clone() });
        }
        let mut owners: HashMap<FileId, &String> =
            self.known.iter().filter_map(|(name, id)| Some(((*id)?, name))).collect();
        let mut ids = Vec::new();
        for file in new {
            let id = base.join(file).metadata().ok().as_ref().map(file_id).filter(|(_, born)| *born != 0);
            if let Some(first) = id.and_then(|id| owners.insert(id, file)) {
                return Err(FileError::SecondName { file: file.clone(), first: first.clone() });
            }
            ids.push((file.clone(), id));
        }
        self.known.retain(|name, _| listed.binary_search(name).is_ok());
        self.known.extend(ids);
        self.from_checkpoint = false;
        Ok(())
    }
}

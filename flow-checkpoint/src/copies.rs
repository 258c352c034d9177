//! Hard links to the local files that the newest checkpoint was uploaded from, so that a slot which comes back to a
//! process need not download them. Nothing depends on these, so failures are passed over.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use flow_core::engine::{FileContent, Folder};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::manifest::{DataFile, Manifest};
use crate::parts::read_part;

#[derive(Clone)]
pub struct LocalCopies(Folder);

impl LocalCopies {
    /// `folder` is empty, and on the file system of the state.
    pub fn new(folder: Folder) -> Self {
        Self(folder)
    }

    /// No two uploads have the same path.
    fn path_of(&self, file: &DataFile) -> PathBuf {
        (*self.0).as_ref().join(format!("{:032x}", xxh3_128(file.path.as_bytes())))
    }

    pub(crate) fn keep(&self, file: &DataFile, content: &FileContent) {
        if let FileContent::Path(path, _) = content
            && file.immutable
        {
            drop(fs::hard_link(path, self.path_of(file)));
        }
    }

    pub(crate) fn keep_only(&self, manifest: &Manifest) {
        let needed: HashSet<_> = manifest.files().map(|file| self.path_of(file)).collect();
        let present =
            fs::read_dir((*self.0).as_ref()).into_iter().flatten().flatten().map(|entry| entry.path());
        present.filter(|path| !needed.contains(path)).for_each(|path| drop(fs::remove_file(path)));
    }

    /// Says whether it had an intact copy, which is then at `target`.
    pub(crate) fn link(&self, file: &DataFile, target: &Path) -> bool {
        let copy = FileContent::Path(self.path_of(file), self.0.clone());
        let is_intact = (0..)
            .zip(&file.checksums)
            .all(|(part, checksum)| read_part(&copy, part).is_ok_and(|bytes| xxh3_64(&bytes) == *checksum));
        is_intact && fs::hard_link(self.path_of(file), target).is_ok()
    }
}

//! The operations on a folder that the sink is built from.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use flow_core::Fallible;

use crate::error::FileError;

#[derive(Clone)]
pub(crate) struct Folder(pub(crate) PathBuf);

pub(crate) fn sync(path: &Path) -> Fallible {
    File::open(path).and_then(|file| file.sync_all()).map_err(FileError::writing(path))
}

impl Folder {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes the folder and those above it, so that they survive a power cut.
    pub(crate) fn create(&self) -> Fallible {
        let missing = self.0.ancestors().take_while(|folder| !Path::new(".").join(folder).is_dir());
        let missing: Vec<_> = missing.collect();
        fs::create_dir_all(&self.0).map_err(FileError::writing(&self.0))?;
        missing.into_iter().try_for_each(|folder| sync(&folder.join("..")))
    }

    pub(crate) fn names(&self) -> Fallible<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => {
                entries.and_then(|entries| entries.map(name).collect()).map_err(FileError::writing(&self.0))
            }
        }
    }

    /// The committed files in it and in its folders of values, by their paths from here.
    pub(crate) fn committed(&self) -> Fallible<Vec<String>> {
        let mut files = Vec::new();
        for name in self.names()? {
            if name.contains('=') && self.path(&name).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                files.extend(
                    Self(self.path(&name)).committed()?.into_iter().map(|file| format!("{name}/{file}")),
                );
            } else if name.starts_with(super::part::COMMITTED) {
                files.push(name);
            }
        }
        Ok(files)
    }

    pub(crate) fn has(&self, name: &str) -> Fallible<bool> {
        self.path(name).try_exists().map_err(FileError::writing(&self.0))
    }

    /// Removes a file, unless another owner has done so already.
    pub(crate) fn remove(&self, name: &str) -> Fallible {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(FileError::writing(&self.path(name))(error))
            }
            _ => Ok(()),
        }
    }
}

//! A snapshot in a folder: its files, and an index that names them. `docs/formats.md` describes the bytes.
//!
//! The index is replaced by a rename once all its files are on disk. So after a crash the folder holds the old snapshot or
//! the new one, whole.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::engine::{FileContent, Folder, Snapshot, SnapshotFile};
use prost::Message;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use super::error::ProcessorError;
use super::snapshot::{Contents, Home, ProcessorSnapshot};

const INDEX: &str = "flow-snapshot";
/// Starts the name of every other file of ours. Nothing else in the folder is touched.
const PREFIX: &str = "flow-snapshot-part-";
const MAGIC: &[u8; 8] = b"flowsnap";
const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Message)]
struct Index {
    #[prost(message, required, tag = "1")]
    contents: Contents,
    #[prost(string, tag = "2")]
    files_format: String,
    #[prost(message, repeated, tag = "3")]
    files: Vec<SavedFile>,
}

#[derive(Clone, PartialEq, Message)]
struct SavedFile {
    /// What the store calls it.
    #[prost(string, tag = "1")]
    name: String,
    /// What it is called in the folder.
    #[prost(string, tag = "2")]
    saved_as: String,
    #[prost(fixed64, tag = "3")]
    checksum: u64,
    #[prost(bool, tag = "4")]
    immutable: bool,
}

impl ProcessorSnapshot {
    /// Makes this the snapshot in `folder`, in place of any that is there. A crash on the way leaves the old one.
    ///
    /// The folder is made if need be, closed to other accounts. Files that this processor's last snapshot has there
    /// already are not copied again. Nothing keeps two processes from taking turns at one folder.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let failed = ProcessorError::io(folder);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(&failed)?;
        // Otherwise one save would clean away the files of another that is under way.
        let directory = File::open(folder).map_err(&failed)?;
        directory.lock().map_err(&failed)?;

        let previous = Index::read(folder)?.unwrap_or_default();
        // What a failed save has left may be what fills the disk.
        previous.remove_other_files(folder).map_err(&failed)?;
        let is_own = previous.contents.writer == self.contents.writer;
        let reusable = previous
            .files
            .iter()
            .filter(|file| is_own && file.immutable && folder.join(&file.saved_as).exists());
        let reusable: HashMap<_, _> = reusable.map(|file| (&file.name, file)).collect();

        let mut files = Vec::new();
        for (number, file) in self.files.files.iter().enumerate() {
            files.push(match reusable.get(&file.name) {
                Some(&saved) => saved.clone(),
                None => self.save_file(number, folder)?,
            });
        }
        let index = Index { contents: self.contents.clone(), files_format: self.files.format.clone(), files };
        index.replace_in(folder, &directory).map_err(&failed)?;
        Ok(index.remove_other_files(folder).map_err(&failed)?)
    }

    /// The snapshot in `folder`; none if the folder has none or is missing. Its files are read and checked when it is
    /// [restored](crate::KeyedProcessorBuilder::restore), so do that before another is saved there.
    pub fn load(folder: impl AsRef<Path>) -> Result<Option<Self>> {
        let folder = folder.as_ref();
        let Some(index) = Index::read(folder)? else { return Ok(None) };
        let shared: Folder = Arc::new(folder.to_owned());
        let file = |saved: &SavedFile| SnapshotFile {
            name: saved.name.clone(),
            immutable: saved.immutable,
            content: FileContent::Path(folder.join(&saved.saved_as), shared.clone()),
        };
        Ok(Some(Self {
            files: Snapshot { format: index.files_format, files: index.files.iter().map(file).collect() },
            home: Home::Saved { checksums: index.files.iter().map(|saved| saved.checksum).collect() },
            contents: index.contents,
        }))
    }

    fn save_file(&self, number: usize, folder: &Path) -> Result<SavedFile, ProcessorError> {
        let failed = ProcessorError::io(folder);
        let mut target = new_file(folder).map_err(&failed)?;
        let checksum = self.copy_file(number, &mut target, folder)?;
        target.as_file().sync_all().map_err(&failed)?;
        let (_, path) = target.keep().map_err(|error| failed(error.error))?;
        let SnapshotFile { name, immutable, .. } = self.files.files[number].clone();
        let saved_as = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(SavedFile { name, saved_as, checksum, immutable })
    }
}

fn new_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(PREFIX).rand_bytes(12).tempfile_in(folder)
}

impl Index {
    fn read(folder: &Path) -> Result<Option<Self>, ProcessorError> {
        let path = folder.join(INDEX);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(ProcessorError::io(&path))?,
        };
        let header = bytes.strip_prefix(MAGIC).and_then(|rest| {
            let (version, rest) = rest.split_first_chunk()?;
            let (checksum, body) = rest.split_first_chunk()?;
            Some((u32::from_le_bytes(*version), u64::from_le_bytes(*checksum), body))
        });
        let fault = match header {
            None | Some((0, ..)) => "does not start as an index does",
            Some((version, ..)) if version > VERSION => return Err(ProcessorError::Newer { path, version }),
            Some((_, checksum, body)) if checksum != xxh3_64(body) => "fails its checksum",
            Some((_, _, body)) => match Self::decode(body) {
                Ok(index) if index.files.iter().all(|file| !file.saved_as.contains('/')) => {
                    return Ok(Some(index));
                }
                _ => "is malformed",
            },
        };
        Err(ProcessorError::Damaged { path, fault })
    }

    fn replace_in(&self, folder: &Path, directory: &File) -> io::Result<()> {
        let body = self.encode_to_vec();
        let mut file = new_file(folder)?;
        file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat())?;
        file.as_file().sync_all()?;
        // The names of its files must be on disk before it is.
        directory.sync_all()?;
        file.persist(folder.join(INDEX))?;
        directory.sync_all()
    }

    fn remove_other_files(&self, folder: &Path) -> io::Result<()> {
        let needed: HashSet<_> = self.files.iter().map(|file| file.saved_as.as_str()).collect();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            if name.to_str().is_some_and(|name| name.starts_with(PREFIX) && !needed.contains(name)) {
                fs::remove_file(folder.join(name))?;
            }
        }
        Ok(())
    }
}

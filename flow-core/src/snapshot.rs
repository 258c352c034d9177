//! State as files, on its way to or from a checkpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Result;

/// The state of one step on one worker at one instant.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Names the kind of files and their version.
    pub format: String,
    pub files: Vec<SnapshotFile>,
}

#[derive(Clone)]
pub struct SnapshotFile {
    /// `LINEAGE/NAME`. A lineage is one store's history, in which no immutable file's name repeats.
    pub name: String,
    /// Whether a later snapshot's file of this name has the same content.
    pub immutable: bool,
    pub content: FileContent,
}

/// A local folder that lasts while anything refers to it.
pub type Folder = Arc<dyn AsRef<Path> + Send + Sync>;

#[derive(Clone)]
pub enum FileContent {
    Bytes(Arc<Vec<u8>>),
    Path(PathBuf, Folder),
    Attached(Arc<dyn crate::Attachment>),
}

/// Waits for the slow half of a snapshot, off the worker's thread.
pub type PendingSnapshot = Box<dyn FnOnce() -> Result<Snapshot> + Send>;

//! A folder of this job's own, which no other user can read, for RocksDB and spilled timers. Nothing in it outlives the job.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use crate::error::StateError;

const PREFIX: &str = "flow-state-";
/// A process of the first release locks this file, and not its folder.
const FIRST_RELEASES_LOCK: &str = "in-use";

pub(crate) struct Scratch {
    folder: TempDir,
    /// The system releases this lock however the process ends, which is how a sweep tells the dead. It is on the folder
    /// itself, so it holds for as long as anything is left there.
    _lock: File,
}

impl Scratch {
    pub(crate) fn create(parent: &Path) -> Result<Self, StateError> {
        sweep(parent);
        let create = || {
            fs::create_dir_all(parent)?;
            loop {
                let folder = tempfile::Builder::new()
                    .prefix(PREFIX)
                    .permissions(Permissions::from_mode(0o700))
                    .tempdir_in(parent)?;
                match File::open(folder.path()).and_then(|lock| lock.lock_shared().map(|()| lock)) {
                    // Another process's sweep came before the lock.
                    _ if !folder.path().exists() => {}
                    lock => return Ok(Self { folder, _lock: lock? }),
                }
            }
        };
        create().map_err(StateError::io(parent))
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the folders that dead processes left under `parent`.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        let folder = entry.path();
        if ours
            && let Ok(lock) = File::open(&folder)
            && lock.try_lock().is_ok()
            && !File::open(folder.join(FIRST_RELEASES_LOCK)).is_ok_and(|lock| lock.try_lock().is_err())
            && let Err(error) = fs::remove_dir_all(&folder)
        {
            tracing::debug!(folder = %folder.display(), %error, "cannot remove a dead process's state");
        }
    }
}

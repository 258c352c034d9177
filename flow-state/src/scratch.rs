//! A folder of this job's own, which no other user can read, for RocksDB and spilled timers. Nothing in it outlives the job.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use crate::error::StateError;

const PREFIX: &str = "flow-state-";
const LOCK: &str = "in-use";

pub(crate) struct Scratch {
    folder: TempDir,
    /// The system releases this lock however the process ends, which is how a sweep tells the dead.
    _lock: File,
}

impl Scratch {
    pub(crate) fn create(parent: &Path) -> Result<Self, StateError> {
        sweep(parent);
        let create = || {
            fs::create_dir_all(parent)?;
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            // Locked before it gets its name, so that no sweep can find it unlocked.
            let unnamed = folder.path().join("starting");
            let lock = File::create(&unnamed)?;
            lock.lock()?;
            fs::rename(unnamed, folder.path().join(LOCK))?;
            Ok(Self { folder, _lock: lock })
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
            && File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
            && let Err(error) = fs::remove_dir_all(&folder)
        {
            tracing::debug!(folder = %folder.display(), %error, "cannot remove a dead process's state");
        }
    }
}

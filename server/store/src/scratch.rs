//! Provides temporary folders for copies of the database. Such a copy is large and holds every payload, so one that a
//! killed process has left behind must not stay.

use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const PREFIX: &str = "weir-scratch-";

/// A folder that is deleted when it is dropped. It is locked meanwhile, which tells it from an abandoned one.
pub struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    pub fn new_in(parent: &Path) -> std::io::Result<Self> {
        std::fs::create_dir_all(parent)?;
        remove_abandoned(parent);
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        // Where a folder cannot be locked, as on NFS, nobody else can lock it either, so it is never taken for abandoned.
        lock.try_lock().ok();
        Ok(Self { folder, _lock: lock })
    }

    pub fn database_file(&self) -> PathBuf {
        self.folder.path().join("weir.db")
    }
}

/// Deletes the scratch folders in `parent` that no process is using.
pub fn remove_abandoned(parent: &Path) {
    for entry in std::fs::read_dir(parent).into_iter().flatten().flatten() {
        let folder = entry.path();
        let is_scratch = entry.file_name().to_string_lossy().starts_with(PREFIX) && folder.is_dir();
        if is_scratch
            && let Ok(lock) = File::open(&folder)
            && lock.try_lock().is_ok()
            && std::fs::remove_dir_all(&folder).is_ok()
        {
            tracing::info!(target: "weir::store", ?folder, "deleted what an interrupted backup or restore had left");
        }
    }
}

//! Exclusive locks between threads and processes.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

use anyhow::{Context, Result};

use crate::whole::folder_of;

/// An exclusive lock on a file. It is released when it is dropped, or when its process dies.
///
/// Some NFS and Lustre mounts have no locks. There, taking one always succeeds and excludes nobody, so that work can
/// still be done on them.
#[derive(Debug)]
#[must_use = "the lock is released as soon as it is dropped"]
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file is not enough while a forked child still has it open.
        self.0.unlock().ok();
    }
}

/// Waits for the lock on `path`. It creates the file and its folder, and never changes the file's contents.
pub fn lock(path: &Path) -> Result<Lock> {
    let locked = open(path).and_then(|file| match file.lock() {
        Err(error) if !lacks_locks(&error) => Err(error),
        _ => Ok(Lock(file)),
    });
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

/// Like [`lock`], but gives `None` at once if another thread or process holds the lock.
pub fn try_lock(path: &Path) -> Result<Option<Lock>> {
    let locked = open(path).and_then(|file| match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) if !lacks_locks(&error) => Err(error),
        _ => Ok(Some(Lock(file))),
    });
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

fn lacks_locks(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::ENOLCK) {
        return true;
    }
    error.kind() == io::ErrorKind::Unsupported
}

fn open(path: &Path) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    // Windows cannot lock a file that is open only for appending.
    match File::options().read(true).write(true).create(true).truncate(false).open(path) {
        // In a shared folder the file may belong to a colleague. Permission to read it is enough to lock it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => File::open(path),
        opened => opened,
    }
}

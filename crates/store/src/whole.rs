//! Atomic writes: a file is written whole or not at all.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The paths in a folder, sorted by name.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = paths.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

/// Replaces `path` in one step, creating its folder. A reader sees the old file or the new one, never a part.
pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_whole_with(path, |file| file.write_all(bytes.as_ref()))
}

/// Like [`write_whole`], but writes nothing at all if the file already has these contents.
pub fn write_if_changed(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let bytes = bytes.as_ref();
    let has_same_size = path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64);
    if has_same_size && fs::read(path).is_ok_and(|contents| contents == bytes) {
        return Ok(());
    }
    write_whole(path, bytes)
}

/// Like [`write_whole`], for contents too large to hold in memory.
pub fn write_whole_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_draft(path, fill, |draft| draft.persist(path).map(drop).map_err(|failure| failure.error))
}

/// Like [`write_whole`], but leaves an existing file as it is. Of several writers at once, one wins.
pub fn write_whole_if_absent(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_draft(
        path,
        |file| file.write_all(bytes.as_ref()),
        |draft| match draft.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        },
    )
}

/// Fails if [`write_whole`] could not write `path`. It leaves no file or folder behind.
pub fn check_writable(path: &Path) -> Result<()> {
    let check = || -> io::Result<()> {
        if path.try_exists()? && path.metadata()?.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        // Missing folders would be created, so the nearest one that exists is the one that must accept a new entry.
        let nearest = folder_of(path).ancestors().find(|folder| folder.symlink_metadata().is_ok());
        let probe = tempfile::tempfile_in(nearest.unwrap_or(Path::new(".")));
        // The error's own text would name the temporary file.
        probe.map(drop).map_err(|error| error.kind().into())
    };
    check().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fills a temporary file beside `path`, which `place` then moves there.
fn write_draft(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    place: impl FnOnce(NamedTempFile) -> io::Result<()>,
) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = folder_of(path);
        fs::create_dir_all(folder)?;
        // A temporary file is private by default. This one gets the user's usual permissions.
        let mut draft = tempfile::Builder::new().prefix(".draft").make_in(folder, |path| fs::File::create_new(path))?;
        let mut buffered = BufWriter::new(draft.as_file_mut());
        fill(&mut buffered)?;
        buffered.into_inner()?;
        draft.as_file().sync_data()?;
        place(draft)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

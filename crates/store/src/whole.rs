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

/// What a folder holds, by name.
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

/// [`write_whole`], for contents too large to hold in memory.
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

fn write_draft(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    place: impl FnOnce(NamedTempFile) -> io::Result<()>,
) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Made as any new file is, so that it gets the user's usual permissions.
        let mut draft = tempfile::Builder::new().prefix(".draft").make_in(folder, |path| fs::File::create_new(path))?;
        let mut buffered = BufWriter::new(draft.as_file_mut());
        fill(&mut buffered)?;
        buffered.into_inner()?;
        draft.as_file().sync_data()?;
        place(draft)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

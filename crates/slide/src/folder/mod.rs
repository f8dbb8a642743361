//! Finds the slides among the files and folders that a user names.

mod companions;
mod dicom;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::extensions;

pub const EMPTY_FOLDER: &str = "it is a folder that holds no images";

/// Folders that operating systems and network drives keep for themselves.
const SYSTEM_FOLDERS: [&str; 8] = [
    "__MACOSX",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "@eaDir",
    "@Recycle",
    "#recycle",
    "#snapshot",
];

/// One path for each slide among the inputs, spelt as the inputs are: links are not resolved.
///
/// A folder is replaced by the images in it and in its subfolders, in natural order (`case2` before `case10`).
/// Subfolders for which `is_skipped` is true are left out, as are hidden files and the files and folders that are
/// parts of another slide. A DICOM series is listed once, as its largest file.
///
/// A named folder without images stays in the list, as does a subfolder that cannot be read, so that each fails as one
/// input among the others; [`ensure_not_folder`] gives the reason. Only a named folder that cannot be read is an error.
pub fn image_files(inputs: &[PathBuf], is_skipped: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in companions::remove(inputs.to_vec()) {
        let images = if is_searchable(&input) { search(&input, is_skipped, &[])? } else { Vec::new() };
        files.extend(if images.is_empty() { vec![input] } else { images });
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(std::path::absolute(file).unwrap_or_else(|_| file.clone())));
    Ok(dicom::one_per_series(files))
}

/// Fails for a folder, with the reason why [`image_files`] found no image in it.
pub fn ensure_not_folder(path: &Path) -> Result<()> {
    if !path.is_dir() {
        return Ok(());
    }
    fs::read_dir(path).context("it is a folder that cannot be read")?;
    bail!(extensions::refusal(path).unwrap_or(EMPTY_FOLDER.into()))
}

/// A Zarr image is a folder, but is one slide.
fn is_searchable(path: &Path) -> bool {
    path.is_dir() && !extensions::has_extension(path, &["zarr"])
}

/// `above` holds the real paths of the folders that led here.
fn search(folder: &Path, is_skipped: &dyn Fn(&Path) -> bool, above: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let real = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    // A link to a folder that contains this one would lead round in a circle.
    if above.iter().any(|earlier| earlier.starts_with(&real)) {
        return Ok(Vec::new());
    }
    let above = [above, &[real]].concat();

    let mut entries = whyslide_store::entries(folder)?;
    entries.retain(|path| !is_hidden(path));
    entries.sort_by(|first, second| alphanumeric_sort::compare_str(name(first), name(second)));
    let mut images = Vec::new();
    for path in companions::remove(entries) {
        if !is_searchable(&path) {
            images.extend(is_slide(&path).then_some(path));
        } else if !is_skipped(&path) && !companions::is_tool_data(&path) {
            images.extend(search(&path, is_skipped, &above).unwrap_or_else(|_| vec![path]));
        }
    }
    Ok(images)
}

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_hidden(path: &Path) -> bool {
    let name = name(path);
    name.starts_with('.') || SYSTEM_FOLDERS.contains(&&*name)
}

fn is_slide(path: &Path) -> bool {
    // A broken link may stand for a whole folder on a drive that is not mounted.
    let is_lost_folder = || path.extension().is_none() && !path.exists();
    extensions::is_image(path) || is_lost_folder() || dicom::series(path).is_some()
}

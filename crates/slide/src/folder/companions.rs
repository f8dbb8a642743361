//! Files and folders that look like slides, but are parts of another slide or a tool's own data.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use crate::extensions::{self, has_extension};

/// Scanners save these pictures beside a slide. A label can show a patient's name.
const ASSOCIATED_IMAGES: [&str; 3] = ["label", "macro", "thumbnail"];
const PICTURES: [&str; 4] = ["jpg", "jpeg", "png", "bmp"];
/// Hamamatsu's index files have a few kilobytes.
const MAX_INDEX_BYTES: u64 = 1 << 20;

/// The paths, without those that belong to a slide among them.
pub(super) fn remove(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let parts: HashSet<PathBuf> = paths.iter().flat_map(|path| parts_of(path)).collect();
    let slides = paths.iter().filter(|path| extensions::is_image(path) && !has_extension(path, &PICTURES));
    // A picture is named after its slide, with or without the extension, or is just called "label" in its folder.
    let owners: HashSet<PathBuf> =
        slides.flat_map(|slide| [slide.clone(), slide.with_extension(""), slide.with_file_name("")]).collect();
    paths.retain(|path| !parts.contains(path) && !owner_of_picture(path).is_some_and(|owner| owners.contains(&owner)));
    paths
}

/// Where a format that is spread over several files keeps its pixels.
fn parts_of(slide: &Path) -> Vec<PathBuf> {
    let beside = |prefix: &str, suffix: &str| {
        let parts = [OsStr::new(prefix), slide.file_stem().unwrap_or_default(), OsStr::new(suffix)];
        vec![slide.with_file_name(OsString::from_iter(parts))]
    };
    match slide.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("mrxs") => beside("", ""),
        Some("vsi") => beside("_", "_"),
        Some("dzi") => beside("", "_files"),
        Some("vms" | "vmu") => listed_in_index(slide).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// A VMS or VMU file has lines such as `ImageFile(1,0)=slide(1,0).jpg` and `MacroImage=slide_macro.jpg`.
fn listed_in_index(index: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut bytes = Vec::new();
    File::open(index)?.take(MAX_INDEX_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let values = text.lines().filter_map(|line| Some(index.with_file_name(line.split_once('=')?.1.trim())));
    Ok(values.filter(|path| path != index).collect())
}

/// For `a/b_label.jpg` this is `a/b`, and for `a/label.jpg` it is `a`.
fn owner_of_picture(path: &Path) -> Option<PathBuf> {
    let stem = path.file_stem().filter(|_| has_extension(path, &PICTURES))?.to_str()?;
    let (owner, kind) = stem.rsplit_once(['_', '-', '.', ' ']).unwrap_or(("", stem));
    ASSOCIATED_IMAGES.iter().any(|known| kind.eq_ignore_ascii_case(known)).then(|| path.with_file_name(owner))
}

/// Whether the folder holds Deep Zoom tiles, or a QuPath project's thumbnail and objects for one image.
pub(super) fn is_tool_data(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    // A user's own folder may be called `svs_files`, so the name alone is not enough.
    let is_deep_zoom = name.ends_with(b"_files")
        && ["0_0.jpeg", "0_0.jpg", "0_0.png", "0_0.webp"].iter().any(|tile| folder.join("0").join(tile).exists());
    let is_qupath_data = |data: &Path| {
        let beside = || whyslide_store::entries(&data.join("..")).unwrap_or_default();
        data.ends_with("data") && beside().iter().any(|path| has_extension(path, &["qpproj"]))
    };
    is_deep_zoom || name.iter().all(u8::is_ascii_digit) && folder.parent().is_some_and(is_qupath_data)
}

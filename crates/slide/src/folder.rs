use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::formats::{SCANNERS, has_extension};

/// Beside the scanners' own. A few that cannot be read are here so that they are reported, not passed over.
const EXTENSIONS: [&str; 13] =
    ["jpg", "jpeg", "png", "tif", "tiff", "svs", "btf", "tf8", "qptiff", "bmp", "isyntax", "vsi", "jp2"];

pub const EMPTY_FOLDER: &str = "it is a folder that holds no images (folders inside it are not searched)";

/// The images directly in a folder, by name.
pub fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(whyslide_store::entries(folder)?.into_iter().filter(|path| is_image(path)).collect())
}

/// The inputs, with each folder replaced by its images, and each file once. A folder without any stays,
/// to fail as one input among the others.
pub fn image_files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        let images = if input.is_dir() { images_in(input)? } else { Vec::new() };
        files.extend(if images.is_empty() { vec![input.clone()] } else { images });
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn is_image(path: &Path) -> bool {
    // macOS leaves a hidden "._" twin beside each file on shared drives.
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && !path.is_dir() && (has_extension(path, &EXTENSIONS) || has_extension(path, &SCANNERS))
}

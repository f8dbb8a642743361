//! What results say of the image that they were made from.

use std::path::Path;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};
use whyslide_slide::{GivenScale, Pyramid, Scale};
use whyslide_store::file_fingerprint;

/// Mitoses are always counted at a known scale. A region map may have none: its `S` is `Option<Scale>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageInfo<S = Scale> {
    /// The file's name, as the user gave it.
    #[serde(rename = "image")]
    pub name: String,
    /// Identifies the contents, whatever the file is called.
    #[serde(deserialize_with = "or_empty")]
    pub fingerprint: String,
    /// Whether whyslide painted it, so that it is no tissue.
    pub painted: bool,
    pub width: u32,
    pub height: u32,
    pub mpp: S,
}

/// 0.3.0 wrote null in the map of an image whose name is not UTF-8.
fn or_empty<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl<S: Copy + Into<Option<Scale>>> ImageInfo<S> {
    /// Whether the file has this image's contents. Decisions are places, so they must never be shown on another.
    pub fn is_at(&self, path: &Path) -> bool {
        path.is_file() && file_fingerprint(path).is_ok_and(|found| found == self.fingerprint)
    }

    /// Opens the image at the scale that the results have.
    pub fn open(&self, path: &Path) -> Result<Pyramid> {
        // Pixels that are not square can only have been stated by the file.
        let mpp = self.mpp.into().filter(|scale| scale.x == scale.y).map(Scale::mpp);
        Pyramid::open(path, GivenScale { mpp, overrides: true }).with_context(|| path.display().to_string())
    }
}

/// A path as text. Bytes that are not UTF-8 are written as `%FC`, so that two such names stay apart.
pub fn path_text(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), percent_encode(chunk.invalid(), NON_ALPHANUMERIC))).collect()
}

/// The last part of a path, as text.
pub fn file_name(path: &Path) -> String {
    path_text(path.file_name().unwrap_or_default().as_ref())
}

//! The names under which other programs refer to an image's file.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

/// In lower case, and empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A file's name with each shorter form that programs give it, longest first: `x.ome.tif`, `x.ome` and `x`.
/// Other dots are part of the name, as in `TCGA-01.5F2A.svs`.
pub(crate) fn short_names(path: &Path) -> Vec<&OsStr> {
    let stem = path.file_stem().map(Path::new);
    let without_ome = stem.filter(|stem| extension(stem) == "ome").and_then(Path::file_stem);
    let mut names: Vec<&OsStr> = [path.file_name(), path.file_stem(), without_ome].into_iter().flatten().collect();
    names.dedup();
    names
}

/// Files by name, in any letter case.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameIndex(HashMap<Vec<u8>, Vec<PathBuf>>);

impl NameIndex {
    pub fn of_images<'a>(images: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut index = Self::default();
        for image in images {
            index.add_image(image);
        }
        index
    }

    /// Adds it under all of its [`short_names`].
    pub fn add_image(&mut self, image: &Path) {
        for name in short_names(image) {
            self.add(name, image);
        }
    }

    pub fn add(&mut self, name: &OsStr, file: &Path) {
        self.0.entry(folded(name)).or_default().push(file.into());
    }

    pub fn get(&self, name: &OsStr) -> &[PathBuf] {
        self.0.get(&folded(name)).map_or(&[], Vec::as_slice)
    }
}

/// Of images whose names differ only in letter case, keeps those that `name` spells exactly, if there are any.
pub(crate) fn prefer_exact<'a>(mut images: Vec<&'a PathBuf>, name: &OsStr) -> Vec<&'a PathBuf> {
    let is_exact = |image: &&PathBuf| short_names(image).contains(&name);
    if images.iter().any(is_exact) {
        images.retain(is_exact);
    }
    images
}

/// Text in lower case, and with each accented letter in one form. macOS saves "é" as two characters, and others as one.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().collect::<String>().to_lowercase() }
}

/// The path with its accents in the form in which the file has them, or as it is if there is no such file.
pub(crate) fn as_on_disk(path: PathBuf) -> PathBuf {
    let Some(text) = path.to_str().filter(|text| !text.is_ascii() && !path.exists()) else { return path };
    let forms: [String; 2] = [text.nfc().collect(), text.nfd().collect()];
    forms.into_iter().map(PathBuf::from).find(|form| form.exists()).unwrap_or(path)
}

/// As [`fold`] does. Bytes that are not UTF-8 are kept, so that names in another encoding stay apart.
fn folded(name: &OsStr) -> Vec<u8> {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    chunks.flat_map(|chunk| [fold(chunk.valid()).as_bytes(), chunk.invalid()].concat()).collect()
}

//! The names under which other programs refer to an image's file.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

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
    /// Has each image under all of its [`short_names`].
    pub fn of_images<'a>(images: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut index = Self::default();
        for image in images {
            for name in short_names(image) {
                index.add(name, image);
            }
        }
        index
    }

    pub fn add(&mut self, name: &OsStr, file: &Path) {
        self.0.entry(folded(name)).or_default().push(file.into());
    }

    pub fn get(&self, name: &OsStr) -> &[PathBuf] {
        self.0.get(&folded(name)).map_or(&[], Vec::as_slice)
    }
}

/// A name in lower case. Bytes that are not UTF-8 are kept, so that names in another encoding stay apart.
fn folded(name: &OsStr) -> Vec<u8> {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    chunks.flat_map(|chunk| [chunk.valid().to_lowercase().as_bytes(), chunk.invalid()].concat()).collect()
}

//! A folder of region files that are named after their images.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::{
    annotations::is_document,
    names::{folded, short_names},
};

/// Paths by one of their names, in lower case.
type Index = HashMap<Vec<u8>, Vec<PathBuf>>;

#[derive(Clone, Debug)]
pub struct RegionFolder {
    /// Each file, under its name without the extension.
    files: Index,
    /// Each image of the run, under every name that its file could have.
    images: Index,
}

impl RegionFolder {
    /// `images` are all the inputs of the run.
    pub fn open(folder: &Path, images: &[PathBuf]) -> Result<Self> {
        let mut found = Self { files: Index::new(), images: Index::new() };
        for file in whyslide_store::entries(folder)?.into_iter().filter(|path| is_document(path) && !path.is_dir()) {
            found.files.entry(folded(file.file_stem().unwrap_or_default())).or_default().push(file);
        }
        let mut seen = HashSet::new();
        for image in images.iter().filter(|&image| seen.insert(image)) {
            for name in short_names(image) {
                found.images.entry(folded(name)).or_default().push(image.clone());
            }
        }
        Ok(found)
    }

    /// The file that is named after the image, if there is one. For `x.ome.tif` that is `x.ome.tif`, `x.ome` or `x`,
    /// followed by `.geojson`, `.json` or `.xml`, in any letter case.
    ///
    /// Fails if there are several, or if the file could as well be another image's.
    pub fn file_for(&self, image: &Path) -> Result<Option<PathBuf>> {
        let mut own = Vec::new();
        let mut shared = None;
        for file in short_names(image).into_iter().flat_map(|name| under(&self.files, name)) {
            let name = file.file_stem().unwrap_or_default();
            // Where two images differ only in letter case, the file is for the one that it spells exactly.
            let is_exact = |image: &Path| short_names(image).contains(&name);
            let mut rivals = under(&self.images, name).iter().filter(|&other| other != image);
            if !is_exact(image) && rivals.clone().any(|other| is_exact(other)) {
                continue;
            }
            match rivals.find(|other| is_exact(other) == is_exact(image)) {
                Some(rival) => shared = Some((file, rival)),
                None => own.push(file),
            }
        }
        match (&own[..], shared) {
            ([], None) => Ok(None),
            (&[file], _) => Ok(Some(file.clone())),
            ([], Some((file, rival))) => bail!(
                "{} could as well belong to {}, which shares its name: name each file after its image's whole name, \
                 or give each image its region in a sample sheet",
                file.display(),
                rival.display()
            ),
            ([first, second, ..], _) => {
                bail!("{} and {} are both named after it: keep one", first.display(), second.display())
            }
        }
    }
}

fn under<'a>(index: &'a Index, name: &OsStr) -> &'a [PathBuf] {
    index.get(&folded(name)).map_or(&[], Vec::as_slice)
}

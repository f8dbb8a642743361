//! A folder of region files that are named after their images.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::{
    annotations::is_document,
    names::{NameIndex, short_names},
};

#[derive(Clone, Debug)]
pub struct RegionFolder {
    /// Each file, under its name without the extension.
    files: NameIndex,
    /// Each image of the run, under every name that its file could have.
    images: NameIndex,
}

impl RegionFolder {
    /// `images` are all the inputs of the run.
    pub fn open(folder: &Path, images: &[PathBuf]) -> Result<Self> {
        let mut files = NameIndex::default();
        for file in whyslide_store::entries(folder)?.iter().filter(|path| is_document(path) && !path.is_dir()) {
            files.add(file.file_stem().unwrap_or_default(), file);
        }
        Ok(Self { files, images: NameIndex::of_images(images) })
    }

    /// The file that is named after the image, if there is one. For `x.ome.tif` that is `x.ome.tif`, `x.ome` or `x`,
    /// followed by `.geojson`, `.json` or `.xml`, in any letter case.
    ///
    /// Fails if there are several, or if the file could as well be another image's.
    pub fn file_for(&self, image: &Path) -> Result<Option<PathBuf>> {
        let mut own = Vec::new();
        let mut shared = None;
        for file in short_names(image).into_iter().flat_map(|name| self.files.get(name)) {
            let name = file.file_stem().unwrap_or_default();
            // Where two images differ only in letter case, the file is for the one that it spells exactly.
            let is_exact = |image: &Path| short_names(image).contains(&name);
            let mut rivals = self.images.get(name).iter().filter(|&other| other != image);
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

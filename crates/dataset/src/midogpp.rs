//! MIDOG++ as its makers publish it, and the prototype paper's use of it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use whyslide_slide::GivenScale;

use crate::{MarkOptions, MarkedImage, Split, read_marked_images};

const ANNOTATIONS: [&str; 2] = ["databases/MIDOG++.json", "MIDOG++.json"];

#[derive(Deserialize)]
struct Catalogue {
    images: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    file_name: PathBuf,
    tumor_type: String,
}

pub struct MidogPlusPlus {
    pub test: Vec<MarkedImage>,
    /// The other images that hold a mitosis.
    pub learnable: Vec<MarkedImage>,
    /// How many of the others hold none.
    pub left_out: usize,
    /// By the stem of an image's name.
    tumours: HashMap<String, String>,
}

impl MidogPlusPlus {
    /// The paper works in each image's own pixels, so all of them are taken to measure `mpp`.
    pub fn read(folder: &Path, images: Option<PathBuf>, mpp: f64) -> Result<Self> {
        let path = ANNOTATIONS.iter().map(|name| folder.join(name)).find(|path| path.is_file());
        let path = path.with_context(|| format!("{} has neither {}", folder.display(), ANNOTATIONS.join(" nor ")))?;
        let options =
            MarkOptions { scale: GivenScale { mpp: Some(mpp), overrides: true }, images, ..MarkOptions::default() };
        let images = read_marked_images(&path, &options)?.images.into_iter();
        let (test, mut learnable): (Vec<_>, Vec<_>) = images.partition(|image| image.split == Some(Split::Test));
        ensure!(!test.is_empty(), "{} has no datasets_xvalidation.csv, which names the test images", folder.display());
        let left_out = learnable.extract_if(.., |image| image.mitoses().next().is_none()).count();

        let catalogue: Catalogue = serde_json::from_slice(&whyslide_store::read(&path)?)
            .with_context(|| format!("{} does not give each image's tumor_type", path.display()))?;
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into();
        let tumours = catalogue.images.into_iter().map(|entry| (stem(&entry.file_name), entry.tumor_type)).collect();
        Ok(Self { test, learnable, left_out, tumours })
    }

    pub fn tumour_of(&self, image: &MarkedImage) -> &str {
        self.tumours.get(&image.case).map_or("unknown", String::as_str)
    }
}

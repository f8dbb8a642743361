//! What the pipeline works on. Files, sample sheets, arrays and the viewer's requests all become a list of these.

use std::path::PathBuf;

use anyhow::Result;
use whyslide_dataset::RegionClasses;
use whyslide_results::holds_only_our_pictures;
use whyslide_slide::{GivenScale, image_files};

/// One image, and what the user says of it.
#[derive(Clone, Debug)]
pub struct Input {
    pub path: PathBuf,
    pub scale: GivenScale,
    /// Where to count mitoses; by default in all tissue.
    pub region: Option<RegionOfInterest>,
    /// Whether whyslide painted the image, which its reports then say.
    pub painted: bool,
}

/// The outlines that limit a count.
#[derive(Clone, Debug)]
pub struct RegionOfInterest {
    /// A file of outlines, a folder of them named after their slides, or a folder of region maps' results.
    pub path: PathBuf,
    /// Which outlines to count and which to subtract, where they are of several classes.
    pub classes: RegionClasses,
}

impl Input {
    /// All of the image.
    pub fn new(path: impl Into<PathBuf>, scale: GivenScale) -> Self {
        Self { path: path.into(), scale, region: None, painted: false }
    }

    /// An input for each file, and for each image in a folder or its subfolders. Results are not searched.
    pub fn search(paths: &[PathBuf], scale: GivenScale) -> Result<Vec<Self>> {
        Ok(image_files(paths, &holds_only_our_pictures)?.into_iter().map(|path| Self::new(path, scale)).collect())
    }
}

//! One image's map, in memory.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use whyslide_job::{Progress, in_shares};
use whyslide_regions::{Mapper, RegionMap};
use whyslide_report::check_results_folder;
use whyslide_results::{ImageFolder, names::SAVED_PIXELS};

use super::mapping::{Mapping, warning};
use crate::{image::Image, input::Input, pipeline};

/// What a region model made of one image.
pub struct Map {
    /// Each patch's score and mark, and the verdict.
    pub patches: RegionMap,
    /// Why the map should not be trusted.
    pub warning: Option<String>,
    mapper: Arc<Mapper>,
    image: Image,
}

impl Map {
    /// Scores every patch. A model that has a scale needs the image's.
    pub fn of(image: &Image, mapper: Arc<Mapper>, progress: &dyn Progress) -> Result<Self> {
        let map = || mapper.map(&mapper.slide_of(&image.pyramid)?, &in_shares(progress, "Mapping", 1));
        let patches = map().with_context(|| image.name())?;
        Self::new(patches, image, mapper)
    }

    /// Puts a map together again, from its patches and from what made it.
    pub fn new(patches: RegionMap, image: &Image, mapper: Arc<Mapper>) -> Result<Self> {
        let warning = warning(&mapper.slide_of(&image.pyramid)?, &patches)?;
        Ok(Self { patches, warning, mapper, image: image.clone() })
    }

    /// The image's class; `None` for one far larger than the training images.
    pub fn verdict(&self) -> Option<&str> {
        self.patches.verdict.map(|positive| &*self.mapper.header.classes[usize::from(positive)])
    }

    /// Adds the map to a folder of results. An image in memory is saved there too.
    pub fn save(&self, results: &Path) -> Result<ImageFolder> {
        check_results_folder(results)?;
        let input = Input::new(self.image.file_in(results, SAVED_PIXELS)?, self.image.given_scale());
        let task = Mapping { mapper: &self.mapper, made: Some(&self.patches) };
        let outcome = pipeline::run(&task, &[input], results, &())?.remove(0);
        outcome.result.map(|_| outcome.folder)
    }
}

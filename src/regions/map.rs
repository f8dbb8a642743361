//! One image's map, in memory.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use whyslide_regions::{Mapper, RegionMap};
use whyslide_review::{ImageFolder, Job, NO_TISSUE, check_results_folder, merge, publish_regions};
use whyslide_slide::Tissue;

use crate::{Image, Progress, batch::file_name, in_shares};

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
        let map = || mapper.map(&mapper.slide_of(&image.slide)?, &in_shares(progress, "Mapping", 1));
        let patches = map().with_context(|| image.path().map_or("pixels".into(), file_name))?;
        // A far larger image has been searched for tissue already.
        let is_bare = match patches.verdict {
            Some(_) => Tissue::of(&mapper.slide_of(&image.slide)?)?.area_mm2() == 0.,
            None => !patches.counted.contains(&true),
        };
        let warning = image.slide.warning().or(is_bare.then(|| NO_TISSUE.into()));
        Ok(Self { patches, warning, mapper, image: image.clone() })
    }

    /// The image's class; `None` for one far larger than the training images.
    pub fn verdict(&self) -> Option<&str> {
        self.patches.verdict.map(|positive| &*self.mapper.header.classes[usize::from(positive)])
    }

    /// Adds the map to a folder of results, as `regions map` does. An image in memory is saved there too.
    pub fn save(&self, results: &Path) -> Result<ImageFolder> {
        check_results_folder(results)?;
        let path = self.image.file_in(results, "pixels")?;
        let slide = self.mapper.slide_of(&self.image.slide)?;
        let folder = ImageFolder::claim(results, &path, Job::Regions)?;
        folder.begin()?;
        publish_regions(&folder, &file_name(&path), false, &slide, &self.mapper, &self.patches)?;
        folder.finish(String::new())?;
        merge(results).map(|_| folder)
    }
}

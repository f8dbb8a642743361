//! `--region`: which polygons limit the analysis of which slide.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use whyslide_dataset::{RegionClasses, read_region};
use whyslide_review::{ImageFolder, Job};
use whyslide_slide::{Region, Slide};

#[derive(Clone, Debug)]
pub struct Limit {
    /// A GeoJSON file, a folder of them named after their slides, or a results folder of `regions map`.
    pub path: PathBuf,
    /// Which polygons to use, where they are of several classes.
    pub classes: Vec<String>,
}

impl Limit {
    /// The file for one of a run's `images`.
    pub(crate) fn file_for(&self, image: &Path, images: &[PathBuf]) -> Result<PathBuf> {
        if !self.path.is_dir() {
            return Ok(self.path.clone());
        }
        if let Some(folder) = ImageFolder::find(&self.path, image, Job::Regions) {
            ensure!(folder.is_finished(), "`regions map` has not finished it in {}", self.path.display());
            return Ok(folder.own_file("geojson"));
        }
        let (name, stem) = (crate::batch::file_name(image), image.file_stem().unwrap_or_default().to_string_lossy());
        let namesakes = |same: &dyn Fn(&Path) -> bool| images.iter().filter(|other| same(other)).count();
        let (by_name, by_stem) = (
            namesakes(&|other| other.file_name() == image.file_name()),
            namesakes(&|other| other.file_stem() == image.file_stem()),
        );
        let options = [
            (format!("{name}.geojson"), by_name),
            (format!("{stem}.geojson"), by_stem),
            (format!("{stem}.json"), by_stem),
            (format!("{stem}/regions.geojson"), by_stem),
        ];
        let Some((found, claimants)) = options.into_iter().find(|(file, _)| self.path.join(file).is_file()) else {
            bail!("{} has no region file for it, such as {stem}.geojson", self.path.display())
        };
        ensure!(claimants <= 1, "{claimants} inputs share its name, so {found} could belong to any of them");
        Ok(self.path.join(found))
    }

    pub(crate) fn region(&self, file: &Path, slide: &Slide) -> Result<Arc<Region>> {
        let classes = RegionClasses { include: self.classes.clone(), exclude: Vec::new() };
        let region = read_region(file, &classes, slide.offset())?.region;
        let (width, height) = slide.size();
        let touches = region
            .bounds
            .is_some_and(|[from, to]| to.x > 0. && to.y > 0. && from.x < width.into() && from.y < height.into());
        ensure!(
            region.is_empty() || touches,
            "the polygons of {} cover none of its {width} × {height} px: are they another slide's?",
            file.display()
        );
        Ok(Arc::new(region))
    }
}

//! Finds and reads the outlines of each image, given a file of them, a folder of them, or region maps' results.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use whyslide_dataset::{RegionClasses, RegionFile, RegionFolder, check_region_classes, read_region};
use whyslide_job::locked;
use whyslide_results::{ImageFolder, Job, RegionRecord, file_name, find_folder};
use whyslide_slide::Slide;
use whyslide_store::file_fingerprint;

use crate::input::{Input, RegionOfInterest};

/// The file of one image's outlines.
pub(crate) struct Outlines {
    pub path: PathBuf,
    pub classes: RegionClasses,
}

impl Outlines {
    pub fn name(&self) -> String {
        file_name(&self.path)
    }

    pub fn read(&self, slide: &Slide) -> Result<RegionFile> {
        let file = read_region(&self.path, &self.classes, slide.offset())?;
        let (width, height) = slide.size();
        let touches = file
            .region
            .bounds
            .is_some_and(|[from, to]| to.x > 0. && to.y > 0. && from.x < width.into() && from.y < height.into());
        ensure!(
            file.region.is_empty() || touches,
            "the polygons of {} cover none of its {width} × {height} px: are they another slide's?",
            self.path.display()
        );
        Ok(file)
    }
}

/// What one folder offers.
struct Offer {
    /// The folders that have a region map, by the contents of its image.
    maps: HashMap<String, ImageFolder>,
    files: RegionFolder,
}

/// Lists each folder once, however many images look in it.
pub(crate) struct RegionFiles {
    /// All images of the run, which a folder of outlines must tell apart by name.
    images: Vec<PathBuf>,
    offers: Mutex<HashMap<PathBuf, Arc<Offer>>>,
}

fn map_in(folder: &ImageFolder) -> Option<RegionRecord> {
    folder.has_result(Job::Regions).then(|| RegionRecord::open(folder).ok())?
}

impl RegionFiles {
    pub fn new(inputs: &[Input]) -> Self {
        Self { images: inputs.iter().map(|input| input.path.clone()).collect(), offers: Mutex::default() }
    }

    /// Fails if a chosen class is in none of the inputs' files, which is most likely a typing error.
    pub fn check_classes(&self, inputs: &[Input]) -> Result<()> {
        let Some(region) = inputs.iter().find_map(|input| input.region.as_ref()) else { return Ok(()) };
        let files = inputs.iter().filter_map(|input| self.of_input(input).ok()?).map(|outlines| outlines.path);
        check_region_classes(&region.classes, files)
    }

    /// `None` for an input without a region.
    pub fn of_input(&self, input: &Input) -> Result<Option<Outlines>> {
        let find = |region| self.find(region, &input.path, &|| file_fingerprint(&input.path));
        input.region.as_ref().map(find).transpose()
    }

    /// Files are matched by the image's name, and maps by its contents, whose `fingerprint` is asked only then.
    pub fn find(
        &self,
        region: &RegionOfInterest,
        image: &Path,
        fingerprint: &dyn Fn() -> Result<String>,
    ) -> Result<Outlines> {
        let RegionOfInterest { path: folder, classes } = region;
        if !folder.is_dir() {
            return Ok(Outlines { path: folder.clone(), classes: classes.clone() });
        }
        let from_map = |map: &ImageFolder| {
            let Some(record) = map_in(map) else { return Ok(None) };
            // The map's class may be one that would otherwise be subtracted, such as necrosis.
            let mut classes = classes.clone();
            if classes.include.is_empty() && classes.exclude.is_empty() {
                classes.include.push(record.classes[1].clone());
            }
            let is_of_image = record.image.fingerprint == fingerprint()?;
            anyhow::Ok(is_of_image.then(|| Outlines { path: map.job_file(Job::Regions, "geojson"), classes }))
        };
        // Trying the likely folder first spares each job of a cohort the listing of all the others.
        if let Some(likely) = ImageFolder::at(folder).or_else(|| find_folder(folder, image))
            && let Some(outlines) = from_map(&likely)?
        {
            return Ok(outlines);
        }
        let offer = self.offer(folder)?;
        if !offer.maps.is_empty()
            && let Some(map) = offer.maps.get(&fingerprint()?)
            && let Some(outlines) = from_map(map)?
        {
            return Ok(outlines);
        }
        let path = offer.files.file_for(image)?.with_context(|| {
            if offer.maps.is_empty() {
                let stem = image.file_stem().unwrap_or_default().display();
                format!("{} has no region file for it, such as {stem}.geojson", folder.display())
            } else {
                format!("{} has no region map of this image; a map is matched by contents, not name", folder.display())
            }
        })?;
        Ok(Outlines { path, classes: classes.clone() })
    }

    fn offer(&self, folder: &Path) -> Result<Arc<Offer>> {
        let mut offers = locked(&self.offers);
        if let Some(offer) = offers.get(folder) {
            return Ok(offer.clone());
        }
        let folders = ImageFolder::all(folder)?.into_iter().chain(ImageFolder::at(folder)).rev();
        let maps = folders.filter_map(|folder| Some((map_in(&folder)?.image.fingerprint, folder))).collect();
        let offer = Arc::new(Offer { maps, files: RegionFolder::open(folder, &self.images)? });
        offers.insert(folder.into(), offer.clone());
        Ok(offer)
    }
}

//! The mitoses of one image, in memory.

use std::path::Path;

use anyhow::{Context, Result};
use whyslide_job::{Progress, in_shares};
use whyslide_report::check_results_folder;
use whyslide_results::{Findings, ImageFolder, ImageInfo, names::SAVED_PIXELS};
use whyslide_store::file_fingerprint;

use super::{counter::Counter, counting::Counting};
use crate::{
    image::Image,
    input::{Input, RegionOfInterest},
    pipeline,
    region_files::RegionFiles,
};

/// What a detector found in one image: the figures, the tissue's area and the hotspot.
pub struct Count {
    /// The figures, best first, and the record of the whole.
    pub findings: Findings,
    pub(super) image: Image,
    counter: Counter,
}

impl Counter {
    /// Detects in the image's tissue, or in that part of it which is within the `region`.
    pub fn count(&self, image: &Image, region: Option<&RegionOfInterest>, progress: &dyn Progress) -> Result<Count> {
        let find = || {
            let slide = image.pyramid.scaled()?;
            let path = image.path().unwrap_or(SAVED_PIXELS.as_ref());
            let outlines = region.map(|region| RegionFiles::new(&[]).find(region, path, &|| image.saved_fingerprint()));
            let outlines = outlines.transpose()?;
            let (width, height) = slide.size();
            let fingerprint = String::new();
            let info = ImageInfo { name: image.name(), fingerprint, painted: false, width, height, mpp: slide.scale() };
            let advance = in_shares(progress, "Detecting", 1);
            let (findings, fingerprint) =
                rayon::join(|| self.find(info, &slide, outlines.as_ref(), &advance), || image.fingerprint());
            let mut findings = findings?;
            findings.record.image.fingerprint = fingerprint?;
            anyhow::Ok(findings)
        };
        Ok(Count { findings: find().with_context(|| image.name())?, image: image.clone(), counter: self.clone() })
    }
}

impl Count {
    /// Puts a count together again, from what [`Findings::encode`] gave and from what made it.
    pub fn new(findings: Findings, image: Image, counter: Counter) -> Self {
        Self { findings, image, counter }
    }

    /// Adds the count to a folder of results, and explains it. An image in memory is saved there too.
    pub fn save(&self, results: &Path, progress: &dyn Progress) -> Result<ImageFolder> {
        check_results_folder(results)?;
        let input = Input::new(self.image.file_in(results, SAVED_PIXELS)?, self.image.given_scale());
        let mut findings = self.findings.clone();
        if self.image.path().is_none() {
            // From here on the image is known by its file, as every other is.
            findings.record.image.fingerprint = file_fingerprint(&input.path)?;
        }
        let outcome =
            pipeline::run(&Counting::saving(&self.counter, &findings)?, &[input], results, progress)?.remove(0);
        outcome.result.map(|_| outcome.folder)
    }
}

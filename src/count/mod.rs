//! The mitoses of one image, in memory.

mod counter;
mod picture;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use counter::{Counter, CounterOptions};
use whyslide_review::{Explainer, Findings, ImageFolder, Job, check_results_folder, publish};
use whyslide_slide::Slide;
use whyslide_store::file_fingerprint;

use crate::{
    Image, Limit, Progress,
    batch::{Advance, file_name},
    mitosis::{self, Engine},
};

/// Figures, the least certain, that get a fade map unasked.
const FADE_MAPS: usize = 3;
const NOT_YET: &str = "A library is fitted once every image is done. \
    If the run was stopped, `whyslide mitosis explain DIR` does that now.";
/// What an image in memory is called.
const PIXELS: &str = "pixels";

/// What a detector found in one image: the figures, the tissue's area and the hotspot.
pub struct Count {
    /// The figures, best first, and the record of the whole.
    pub findings: Findings,
    image: Image,
    counter: Counter,
}

impl Count {
    /// Adds the count to a folder of results, and explains all that are there, as `mitosis explain` does.
    /// An image in memory is saved there too.
    pub fn save(&self, results: &Path, progress: &dyn Progress) -> Result<ImageFolder> {
        let (engine, run) = (self.counter.engine(), &self.counter.run(results, progress));
        check_results_folder(results)?;
        let (path, mut findings) = (self.image.file_in(results, PIXELS)?, self.findings.clone());
        if self.image.path().is_none() {
            (findings.record.image, findings.record.fingerprint) = (file_name(&path), file_fingerprint(&path)?);
        }
        let folder = ImageFolder::claim(results, &path, Job::Mitoses)?;
        folder.begin()?;
        write_unexplained(&mut findings, engine, &folder)?;
        folder.finish(String::new())?;
        let own = mitosis::explain(engine, None, run)?.into_iter().find(|other| other.folder.name() == folder.name());
        own.context("its folder has gone")?.result.map(|_| folder)
    }
}

/// `images` are the others of the same run, which a folder of regions must tell apart.
pub(crate) fn find(
    path: &Path,
    slide: &Slide,
    engine: &Engine,
    limit: Option<&Limit>,
    images: &[PathBuf],
    advance: Advance,
) -> Result<Findings> {
    let Some(limit) = limit else { return engine.findings(path, slide, None, advance) };
    let file = limit.file_for(path, images)?;
    engine.findings(path, slide, Some((&file, limit.region(&file, slide)?)), advance)
}

pub(crate) fn write_unexplained(findings: &mut Findings, engine: &Engine, folder: &ImageFolder) -> Result<()> {
    let (mut by_doubt, threshold) = (findings.carded(), findings.record.settings.threshold);
    by_doubt.sort_by_key(|&index| (findings.figures[index].score - threshold).abs().to_bits());
    engine.add_fade_maps(findings, by_doubt.into_iter().take(FADE_MAPS))?;
    findings.save(folder)?;
    publish(folder, findings, &Explainer::Missing(NOT_YET.into()))
}

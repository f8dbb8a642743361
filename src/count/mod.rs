//! The mitoses of one image, in memory.

mod counter;
mod picture;

use std::path::Path;

use anyhow::{Context, Result};
pub use counter::{Counter, CounterOptions};
use whyslide_review::{Findings, ImageFolder, Job, check_results_folder};
use whyslide_store::file_fingerprint;

use crate::{
    Image, Progress,
    batch::file_name,
    mitosis::{self, run::write},
};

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
        write(&mut findings, engine, None, &folder)?;
        folder.finish(String::new())?;
        let own = mitosis::explain(engine, None, run)?.into_iter().find(|other| other.folder.name() == folder.name());
        own.context("its folder has gone")?.result.map(|_| folder)
    }
}

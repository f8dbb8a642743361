//! Which image a folder of results was made from, and where that is now.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_slide::{GivenScale, Pyramid, Scale, Slide, inspect};
use whyslide_store::file_fingerprint;

use crate::{ImageFolder, Job, folder::read_json};

/// How many folders above the results, and above the image, may have moved along with them.
const SHARED_DEPTH: usize = 4;

/// What `mitoses.json` and `regions.json` both say of their image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub image: String,
    /// Region maps of version 0.1.0 have none.
    pub fingerprint: Option<String>,
    pub painted: bool,
    pub width: u32,
    pub height: u32,
    pub mpp: Option<Scale>,
}

impl Identity {
    pub fn of(folder: &ImageFolder) -> Result<Self> {
        let mut jobs = [Job::Mitoses, Job::Regions].map(|job| folder.for_job(job));
        jobs.sort_by_key(|job| !job.is_finished());
        let file = jobs.iter().map(|job| job.own_file("json")).find(|file| file.exists());
        read_json(&file.with_context(|| format!("{} has no results", folder.name()))?)
    }

    /// Decisions are places, so they must never be shown on another image.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        let by_size = || {
            path.file_name().is_some_and(|name| name.to_string_lossy() == self.image)
                && inspect(path, GivenScale::default())
                    .is_ok_and(|info| (info.width, info.height) == (self.width, self.height))
        };
        let by_contents = |known: &String| file_fingerprint(path).is_ok_and(|found| found == *known);
        path.is_file() && self.fingerprint.as_ref().map_or_else(by_size, by_contents)
    }

    /// Where the image was, or where it would be had it moved along with the results.
    pub fn locate(&self, folder: &ImageFolder) -> Option<PathBuf> {
        let (recorded, results) = (folder.input().ok()?, folder.results_folder().canonicalize().ok()?);
        // The results may have been made on another system.
        let parts: Vec<&str> = recorded.split(['/', '\\']).collect();
        let endings: Vec<PathBuf> =
            (1..=SHARED_DEPTH.min(parts.len())).map(|count| parts[parts.len() - count..].iter().collect()).collect();
        let nearby = results.ancestors().take(SHARED_DEPTH).flat_map(|above| endings.iter().map(|end| above.join(end)));
        std::iter::once(PathBuf::from(&recorded)).chain(nearby).find(|path| self.is_at(path))
    }

    /// Records that the image is now at `path`, or in that folder.
    pub fn point_to(&self, folder: &ImageFolder, path: &Path) -> Result<()> {
        let path = if path.is_dir() { path.join(&self.image) } else { path.into() };
        ensure!(path.is_file(), "there is no file {}", path.display());
        ensure!(self.is_at(&path), "{} is not the image that these results were made from", path.display());
        folder.hand_to(&path)
    }

    /// At the scale that the results have.
    pub fn open(&self, path: &Path) -> Result<Slide> {
        // Pixels that are not square can only have been stated by the file.
        let mpp = self.mpp.filter(|scale| scale.x == scale.y).map(Scale::mpp);
        let pyramid =
            Pyramid::open(path, GivenScale { mpp, overrides: true }).with_context(|| path.display().to_string())?;
        Ok(pyramid.with_scale(pyramid.scale().unwrap_or(Scale::square(1.))))
    }
}

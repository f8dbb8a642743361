//! How the viewer is started.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use whyslide_results::ImageFolder;
use whyslide_slide::GivenScale;

use crate::{CounterOptions, Input};

/// Where the results of a folder of slides go, inside it.
const RESULTS_OF_SLIDES: &str = "whyslide-results";

pub(crate) struct Options {
    /// The folder need not exist yet.
    pub results: PathBuf,
    /// An image, or a folder of them, to offer for detection.
    pub images: PathBuf,
    pub scale: GivenScale,
    pub counting: CounterOptions,
    /// For shape functions that the results did not keep.
    pub region_model: Option<PathBuf>,
    /// Whose decisions they are, unless the page says otherwise.
    pub reviewer: String,
    /// 0 takes any free one.
    pub port: u16,
}

pub(crate) fn user_name() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".into())
}

/// The folder of results for `path`, which is such a folder, a folder of slides, or one slide.
pub(crate) fn results_for(path: &Path) -> Result<PathBuf> {
    if path.is_file() {
        return Ok(path.with_file_name(RESULTS_OF_SLIDES));
    }
    if !ImageFolder::all(path)?.is_empty() {
        return Ok(path.into());
    }
    ensure!(ImageFolder::at(path).is_none(), "{} holds one image's results: name the folder above it", path.display());
    let results = path.join(RESULTS_OF_SLIDES);
    let has_images = || Input::search(&[path.into()], GivenScale::default()).map(|found| found[0].path != path);
    ensure!(results.exists() || has_images()?, "{} holds neither results nor images", path.display());
    Ok(results)
}

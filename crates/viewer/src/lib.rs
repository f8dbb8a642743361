//! The server and page in which results are reviewed.
//!
//! No file is served from disk: the page is built in, and all else is made from the results as it is asked for.

mod api;
mod catalogue;
mod detection;
mod exporter;
mod guard;
mod launch;
mod opened;
mod page;
mod server;

use std::path::PathBuf;

use anyhow::Result;
pub use server::{Server, user_name};
use whyslide_job::Progress;
use whyslide_predictions::FadeMap;
use whyslide_review::{Comparison, Edits, Patch, Record, RegionRecord, Survey};
use whyslide_slide::{GivenScale, Picture, Scale, Slide};

#[derive(Clone, Debug)]
pub struct Options {
    /// It need not exist yet.
    pub results: PathBuf,
    /// An image, or a folder of them, to offer for detection.
    pub images: PathBuf,
    pub scale: GivenScale,
    /// For detection, and for results that kept no library.
    pub library: Option<PathBuf>,
    /// Whose decisions they are, unless the page says otherwise.
    pub reviewer: String,
    /// 0 takes any free one.
    pub port: u16,
}

pub type IsStopped<'a> = &'a (dyn Fn() -> bool + Sync);

/// All that needs a network or a fit.
pub trait Models: Send + Sync {
    /// What to call the model that detects.
    fn name(&self) -> String;
    /// Whether detecting again would use this run's model and settings.
    fn would_repeat(&self, record: &Record) -> bool;
    /// Refuses a scale that is too coarse to detect at.
    fn admit(&self, scale: Scale) -> Result<()>;
    /// A run that is stopped keeps the images that it finished, and is no error.
    fn detect(&self, images: &[(PathBuf, GivenScale)], progress: &dyn Progress, is_stopped: IsStopped) -> Result<()>;
    /// For a figure's picture, by the model with this hash.
    fn fade_map(&self, model: &str, picture: &Picture) -> Result<FadeMap>;
    /// For a patch whose shape function was not kept.
    fn shape(&self, record: &RegionRecord, slide: &Slide, patch: &Patch) -> Result<Vec<f32>>;
    /// Of the library that explains this slide.
    fn survey(&self, slide: &str) -> Result<Survey>;
    /// Refits that library, if it still has this id. With `apply`, the results are explained by the new one.
    fn curate(&self, slide: &str, library: &str, edits: &Edits, apply: bool) -> Result<Comparison>;
}

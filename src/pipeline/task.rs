//! What the pipeline needs of a method.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use whyslide_job::{Advance, Progress};
use whyslide_results::{Catalogue, Draft, Entry, ImageFolder, ImageInfo, Job, file_name};

use crate::{input::Input, region_files::Outlines};

/// The folders that could not be explained, each with the reason.
pub(crate) type Failures = HashMap<ImageFolder, anyhow::Error>;

/// One input that is due.
pub(crate) struct Work<'a> {
    pub input: &'a Input,
    pub fingerprint: String,
    pub outlines: Option<Outlines>,
    /// Whether the folder has this very result, but under another name of the image.
    pub is_renamed: bool,
}

impl Work<'_> {
    pub fn image<S>(&self, (width, height): (u32, u32), mpp: S) -> ImageInfo<S> {
        let name = file_name(&self.input.path);
        ImageInfo { name, fingerprint: self.fingerprint.clone(), painted: self.input.painted, width, height, mpp }
    }
}

/// Counting mitoses or mapping regions, with a model and its settings.
pub(crate) trait Task: Sync {
    type Done: Send;
    const JOB: Job;
    /// What the progress bar calls it.
    const STAGE: &str;

    /// Everything but the input that a result depends on. A result is made again when this changes.
    fn settings(&self) -> serde_json::Value;

    /// Makes one input's result, and writes its files into the draft. `earlier` is what the folder holds now.
    fn write(&self, work: &Work, earlier: &Entry, draft: &Draft, advance: Advance) -> Result<()>;

    fn result_in(entry: &Entry) -> Option<Self::Done>;

    /// The work that needs the results of all inputs, whose `folders` are among the catalogue's.
    fn explain(&self, _: &Catalogue, _folders: &HashSet<ImageFolder>, _: &dyn Progress) -> Result<Failures> {
        Ok(Failures::new())
    }
}

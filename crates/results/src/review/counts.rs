//! The counts after review, and `reviewed.json`, which keeps them.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use whyslide_predictions::Window;
use whyslide_store::fingerprint;

use crate::{
    count::AnnotationCount,
    folder::{
        ImageFolder, Job, JobState,
        names::{REVIEW, REVIEWED_COUNTS},
    },
    json::{FORMAT, read_versioned},
};

/// The model's count and the reviewed one, over one area.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AreaCounts {
    /// The model's calls at its own threshold.
    pub model: usize,
    /// The accepted figures, and the calls that nobody has decided.
    pub reviewed: usize,
    /// The calls at the review's threshold.
    pub calls: usize,
    /// The calls that have a decision.
    pub checked: usize,
    pub rejected: usize,
    /// The figures that were accepted without being calls.
    pub added: usize,
    /// `checked` over `calls`. Without calls, 1 once the review has begun.
    pub share_reviewed: f64,
    pub tissue_mm2: f64,
}

/// A window that holds more than the pinned one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    pub window: Window,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewCounts {
    pub threshold: f32,
    /// Whether a drawn region limits all counts.
    pub in_region: bool,
    pub whole: AreaCounts,
    pub hotspot: AreaCounts,
    pub window: Window,
    pub pinned: bool,
    pub overtaken_by: Option<Rival>,
    pub reviewers: BTreeSet<String>,
    /// `None` while nobody has changed anything.
    pub changed: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReviewedFile {
    format: u32,
    /// Identifies the decisions and the result that it was made from.
    stamp: String,
    #[serde(flatten)]
    pub counts: ReviewCounts,
    /// The reviewed count within each named outline or TMA core.
    #[serde(default)]
    pub annotations: Vec<AnnotationCount>,
}

impl ReviewedFile {
    pub fn new(stamp: String, counts: ReviewCounts, annotations: Vec<AnnotationCount>) -> Self {
        Self { format: FORMAT, stamp, counts, annotations }
    }

    /// What the stamp must be for the file to be up to date. `None` where there is no review of a result.
    pub fn stamp_for(folder: &ImageFolder) -> Result<Option<String>> {
        if !folder.has_review() {
            return Ok(None);
        }
        let JobState { stamp: Some(result), request, .. } = folder.state(Job::Mitoses)? else { return Ok(None) };
        let name = request.unwrap_or_default().name;
        let review = whyslide_store::read(&folder.file(REVIEW))?;
        Ok(Some(fingerprint([&review, result.as_bytes(), name.as_bytes(), env!("CARGO_PKG_VERSION").as_bytes()])))
    }

    /// The file, if it has this stamp and the other exports are there too.
    pub fn open_if_current(folder: &ImageFolder, stamp: &str) -> Option<Self> {
        let file: Self = read_versioned(&folder.file(REVIEWED_COUNTS)).ok()?;
        let is_whole = ["csv", "geojson", "html"].iter().all(|kind| folder.file(&format!("reviewed.{kind}")).exists());
        (file.stamp == stamp && is_whole).then_some(file)
    }
}

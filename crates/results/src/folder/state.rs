//! `mitoses.state` and `regions.state`: whether a job has a result, and what its last attempt met.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whyslide_dataset::RegionClasses;
use whyslide_slide::GivenScale;
use whyslide_store::write_if_changed;

use super::{image_folder::ImageFolder, names::Job};
use crate::json::{read_if_present, read_json};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobState {
    /// A hash of all that the result depends on. `None` while there is no result.
    #[serde(rename = "finished", skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// Why the last attempt failed. Any earlier result still stands.
    #[serde(rename = "unfinished", skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// What the result was made from. 0.3.0 did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// A hash of the settings of a run that has yet to reach this image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited: Option<String>,
}

/// Enough to tell that a result is stale, and to ask for it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The image's name in the result.
    pub name: String,
    /// The image's size and time of change. While those stay, its contents need no reading.
    pub modified: String,
    pub mpp: Option<f64>,
    pub override_mpp: bool,
    /// The file of outlines, by its path from the image's folder, and its fingerprint.
    pub region: Option<(String, String)>,
    pub region_classes: Vec<String>,
    pub exclude_classes: Vec<String>,
}

impl Request {
    pub fn scale(&self) -> GivenScale {
        GivenScale { mpp: self.mpp, overrides: self.override_mpp }
    }

    pub fn classes(&self) -> RegionClasses {
        RegionClasses { include: self.region_classes.clone(), exclude: self.exclude_classes.clone() }
    }
}

impl ImageFolder {
    pub fn state(&self, job: Job) -> Result<JobState> {
        Ok(read_if_present(&self.job_file(job, "state"), read_json)?.unwrap_or_default())
    }

    pub fn has_result(&self, job: Job) -> bool {
        self.state(job).is_ok_and(|state| state.stamp.is_some())
    }

    /// Changes what is noted beside the result, and writes nothing if that changes nothing.
    pub fn update_state(&self, job: Job, update: impl Fn(JobState) -> JobState) -> Result<()> {
        if self.state(job).is_ok_and(|state| update(state.clone()) == state) {
            return Ok(());
        }
        let _lock = self.lock()?;
        let state = update(self.state(job).unwrap_or_default());
        write_if_changed(&self.job_file(job, "state"), serde_json::to_vec_pretty(&state)?)
    }
}

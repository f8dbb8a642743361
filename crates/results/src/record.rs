//! What a mitosis count says of the image as a whole.

use serde::{Deserialize, Serialize};
use whyslide_predictions::{Hotspot, Precision};
use whyslide_slide::Point;

use crate::{count::AnnotationCount, image::ImageInfo, library::Scoring};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    /// The score from which a candidate is called a mitosis.
    pub threshold: f32,
    /// The score from which a detection is kept as a candidate.
    pub floor: f32,
    /// The area of the hotspot window that was asked for.
    pub area_mm2: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub image: ImageInfo,
    /// Where the scanned area starts. Subtract it from a place to get QuPath's coordinates.
    pub offset: Point,
    /// The name of the file of outlines that limited the count.
    pub region: Option<String>,
    /// The classes of the outlines that were counted.
    #[serde(default)]
    pub region_classes: Vec<String>,
    /// The classes of the outlines that were subtracted.
    #[serde(default)]
    pub excluded_classes: Vec<String>,
    /// Why the count should not be trusted.
    pub warning: Option<String>,
    /// The model's hash.
    pub model: String,
    pub precision: Precision,
    /// The version of whyslide that counted. 0.3.0 did not record it.
    pub version: Option<String>,
    pub settings: RunSettings,
    pub tissue_mm2: f64,
    pub hotspot: Hotspot,
    /// One for each named outline or TMA core of the region.
    #[serde(default)]
    pub annotations: Vec<AnnotationCount>,
}

impl Record {
    /// What a library must have been fitted for, to explain these results.
    pub fn scoring(&self) -> Scoring {
        Scoring { model: self.model.clone(), threshold: self.settings.threshold, floor: self.settings.floor }
    }
}

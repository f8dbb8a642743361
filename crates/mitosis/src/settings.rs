//! The settings that a model stores beside its weights.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::augment::MeanDensity;
use whyslide_nn::Normalisation;
use whyslide_slide::{Microns, Scale};

/// Well under any useful threshold, so that every call rests on all views.
const MORE_VIEWS_FROM: f32 = 0.03;

/// What every kind of detector has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub coarsest_pixel: Microns,
    /// The score from which a candidate is called a mitosis (τ₀).
    pub threshold: f32,
    /// The score from which a candidate is kept and explained (τℓ).
    pub floor: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { coarsest_pixel: Microns(0.6), threshold: 0.5, floor: 0.2 }
    }
}

impl Settings {
    /// Moves the threshold, and the floor with it where that is needed to keep borderline candidates.
    pub fn set_threshold(&mut self, threshold: f32) {
        if threshold <= self.floor {
            self.floor = threshold / 2.;
        }
        self.threshold = threshold;
    }

    /// Refuses an image too coarse to show mitoses.
    pub fn admit(&self, scale: Scale) -> Result<()> {
        let mpp = scale.x.max(scale.y);
        let coarsest = self.coarsest_pixel.0;
        ensure!(
            mpp <= coarsest,
            "at {mpp:.3} µm/px the image is too coarse to show mitoses: they need {coarsest} or finer (20× or 40×)"
        );
        Ok(())
    }
}

/// The settings of the default detector's two stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    pub finder_pixel: Microns,
    pub classifier_pixel: Microns,
    pub normalisation: Normalisation,
    /// The finder's score from which a place goes to the classifier.
    pub candidate_threshold: f32,
    /// How many turned or mirrored views of a candidate are averaged.
    pub views: usize,
    /// Whether the classifier's crops are [standardised](whyslide_dataset::augment::standardise). Format 3 lacks it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standardised: bool,
    /// In format 3: the typical colour of the training images, to which each crop is restained.
    #[serde(rename = "tint", default, skip_serializing_if = "Option::is_none")]
    pub mean_density: Option<MeanDensity>,
}

impl Stages {
    pub(crate) const UNTRAINED: Self = Self {
        finder_pixel: Microns(0.5),
        classifier_pixel: Microns(0.2),
        normalisation: Normalisation::IMAGENET,
        candidate_threshold: 0.1,
        views: 4,
        standardised: true,
        mean_density: None,
    };

    /// The settings under which the classifier is trained further. Those of format 3 give way to today's.
    pub(crate) fn for_training(&self) -> Self {
        let Self { classifier_pixel, standardised, mean_density, .. } = Self::UNTRAINED;
        if self.standardised { self.clone() } else { Self { classifier_pixel, standardised, mean_density, ..*self } }
    }

    /// The score of its first view from which a crop gets the other views.
    pub(crate) fn more_views_from(&self, floor: f32) -> f32 {
        // Format 3 ties it to the floor. Today's floor is so low that this would double the work.
        if self.standardised { MORE_VIEWS_FROM } else { 0.8 * floor }
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.normalisation.deviation.iter().all(|&deviation| deviation > 0.)
            && (0.0..=1.).contains(&self.candidate_threshold)
            && (1..=8).contains(&self.views)
            && self.mean_density.is_none_or(MeanDensity::is_valid)
    }
}

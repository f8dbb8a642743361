//! Which pixels a candidate's score rests on: the fade sweep, with the detector as its model.

use anyhow::Result;
use whyslide_fade::{Axis, Direction, Embedding, Fill, Image, Measure, Model, Summary, Sweep};
use whyslide_predictions::FadeMap;
use whyslide_slide::{Microns, RgbImage};

use crate::{classifier::CROP, detector::Detector};

/// Two steps and one view, since every step of every patch is a pass through a network.
const SWEEP: Sweep = Sweep {
    patch: CROP / 8,
    steps: 2,
    fill: Fill::Mean,
    direction: Direction::Out,
    measure: Measure::Position,
    summary: Summary::Slope,
};

impl Model for Detector {
    /// The embedding of a crop is its logit.
    fn embed(&self, crops: &[Image]) -> Vec<Embedding> {
        self.logits(crops).into_iter().map(|logit| vec![logit]).collect()
    }
}

impl Detector {
    /// For the cell at the centre of a picture whose pixels have that size.
    pub fn fade_map(&self, picture: &RgbImage, pixel: Microns) -> Result<FadeMap> {
        let crop = Image::from_bytes(CROP, CROP, &self.crop_of(picture, pixel)?);
        let (shapes, _) = SWEEP.shapes(self, &Axis { negative: vec![0.], positive: vec![1.] }, &crop);
        let extent = Microns(self.crop_pixel().0 * CROP as f64);
        Ok(FadeMap {
            extent,
            columns: CROP / SWEEP.patch,
            support: shapes.iter().map(|shape| SWEEP.score(shape)).collect(),
        })
    }
}

//! A possible mitosis, in the one form that it has from the model to the page.

use serde::{Deserialize, Serialize};
use whyslide_slide::{Microns, Picture, Point};

/// A place that the model scored at or above its floor.
#[derive(Clone, Debug, PartialEq)]
pub struct Detection {
    pub at: Point,
    /// From 0 to 1.
    pub score: f32,
    /// The vector by which prototypes explain the score.
    pub features: Vec<f32>,
    /// The probability that it is an atypical mitosis, given that it is a mitosis. Not every model can tell.
    pub atypical: Option<f32>,
    /// On a large slide, only some detections keep one.
    pub picture: Option<Picture>,
    /// Few detections get one unasked, since it takes many passes of the network.
    pub fade: Option<FadeMap>,
}

impl Detection {
    /// With nothing else known of it.
    pub fn new(at: Point, score: f32, features: Vec<f32>) -> Self {
        Self { at, score, features, atypical: None, picture: None, fade: None }
    }
}

/// The probability from which a call is counted as atypical. About one mitosis in five is, so few reach one half.
const ATYPICAL_FROM: f32 = 0.3;

/// How many of the first `calls` candidates count as atypical, given each candidate's [`Detection::atypical`].
/// `None` if there is no candidate with a probability.
pub fn count_atypical(candidates: impl Iterator<Item = Option<f32>>, calls: usize) -> Option<usize> {
    let probabilities: Vec<f32> = candidates.collect::<Option<_>>()?;
    let count = probabilities.iter().take(calls).filter(|&&probability| probability >= ATYPICAL_FROM).count();
    (!probabilities.is_empty()).then_some(count)
}

/// Which pixels a detection's score rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FadeMap {
    /// The side of the square that it covers, centred on the detection.
    pub extent: Microns,
    pub columns: usize,
    /// Row by row: how far the logit falls when that patch fades to the crop's mean colour.
    pub support: Vec<f32>,
}

/// What the networks compute in, which depends on the model and on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    F32,
    Int8,
}

impl Precision {
    /// As in the files.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Int8 => "int8",
        }
    }
}

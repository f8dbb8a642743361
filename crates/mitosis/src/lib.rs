//! Finds mitoses with our own detector or the prototype paper's, learns to from marked points, and scores the result.

pub mod classifier;
mod detector;
mod fade_map;
pub mod finder;
mod model;
pub mod paper;
pub mod train;
mod two_stage;

pub use detector::Detector;
pub use model::{Model, Networks, Settings};
pub use two_stage::{Stages, TwoStage};
use whyslide_predictions::{Detection, nearby, scoring};

fn sigmoid(logit: f32) -> f32 {
    1. / (1. + (-logit).exp())
}

//! Finds mitoses with our own detector or the prototype paper's, learns to from marked points, and scores the result.

pub mod classifier;
mod detector;
mod fade_map;
pub mod finder;
mod hotspot;
mod model;
mod nearby;
pub mod paper;
pub mod scoring;
pub mod train;
mod two_stage;

pub use detector::{Candidate, Detector, Precision};
pub use fade_map::FadeMap;
pub use hotspot::{HOTSPOT_MM2, Hotspot, Window};
pub use model::{Model, Networks, Settings};
pub use two_stage::{Stages, TwoStage};

fn sigmoid(logit: f32) -> f32 {
    1. / (1. + (-logit).exp())
}

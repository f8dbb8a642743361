//! Finds mitoses in two stages, learns to from marked points, and scores the result.

pub mod classifier;
mod detector;
mod fade_map;
pub mod finder;
mod hotspot;
mod model;
mod nearby;
pub mod scoring;
pub mod train;

pub use detector::{Candidate, Detector};
pub use fade_map::FadeMap;
pub use hotspot::{HOTSPOT_MM2, Hotspot};
pub use model::{Model, Settings};

fn sigmoid(logit: f32) -> f32 {
    1. / (1. + (-logit).exp())
}

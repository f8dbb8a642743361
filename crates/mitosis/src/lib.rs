//! Detects mitoses with our own detector or the prototype paper's, and trains both from marked points.

pub mod classifier;
mod detector;
mod fade_map;
pub mod finder;
mod logistic;
mod model;
pub mod paper;
mod settings;
mod start;
pub mod train;
mod two_stage;

pub use detector::Detector;
pub use model::{Model, Networks};
pub use settings::{Settings, Stages};
pub use two_stage::TwoStage;

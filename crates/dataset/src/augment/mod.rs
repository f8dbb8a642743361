//! Training samples: pieces of images turned, pasted together, restained, blurred and made noisy.

mod canvas;
mod optics;
mod paper;
mod patch;
mod stain;
mod styles;

pub use canvas::{Canvas, Piece, Stencil};
pub use optics::SCANS_AT_20X;
pub use paper::Augmentation;
pub use patch::{StainJitter, turn};
pub use stain::{MeanDensity, standardise};
pub use styles::{Stains, choose_templates, colour_histogram};

//! The prototype paper's detector: Faster R-CNN over overlapping tiles, and the paper's rule for scoring it.

mod detect;
pub mod scoring;
mod tiling;

pub use detect::FasterRcnn;
pub use tiling::Tiling;
pub use whyslide_rcnn::{Architecture, Rect, read_state_dict};
use whyslide_slide::Microns;

use crate::settings::Settings;

/// About the scale of MIDOG++.
pub const PIXEL: Microns = Microns(0.25);
pub const TILE: u32 = 512;
/// The paper's τℓ.
const FLOOR: f32 = 0.85;
/// The paper's τ₀.
pub const THRESHOLD: f32 = 0.969;
/// The least area of the boxes that the paper explains, in square pixels at [`PIXEL`].
pub(crate) const EXPLAINED_AREA: f32 = 2400.;

/// What a state dict does not hold.
#[derive(Clone, Copy, Debug)]
pub struct Import {
    /// The scale of the tiles that it was trained on.
    pub pixel: Microns,
    pub tile: u32,
    /// torchvision's `min_size`.
    pub input: u32,
    /// Which class is a mitosis, where there are several.
    pub class: Option<usize>,
    /// The ε of its batch norms.
    pub epsilon: f32,
    pub threshold: f32,
}

/// The paper's floor, where the threshold leaves room for borderline candidates above that.
pub fn floor_under(threshold: f32) -> Option<f32> {
    (threshold >= 0.9).then_some(FLOOR)
}

pub(crate) fn with_threshold(settings: Settings, threshold: f32) -> Settings {
    Settings { threshold, floor: floor_under(threshold).unwrap_or(threshold / 2.), ..settings }
}

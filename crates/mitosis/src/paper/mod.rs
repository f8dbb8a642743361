//! The prototype paper's detector: Faster R-CNN over overlapping tiles, with its training and its scoring.

mod checkpoint;
mod detect;
pub mod scoring;
mod spool;
mod tiling;
pub(crate) mod train;

use std::path::Path;

use anyhow::{Result, ensure};
use rand::Rng;
pub use tiling::Tiling;
use whyslide_dataset::Provenance;
use whyslide_nn::Weights;
use whyslide_rcnn as rcnn;
pub use whyslide_rcnn::{Architecture, Rect, read_state_dict};
use whyslide_slide::Microns;
use whyslide_store::Tensors;

use crate::{Model, Networks, Settings};

/// About that of MIDOG++.
pub const PIXEL: Microns = Microns(0.25);
pub const TILE: u32 = 512;
/// The paper's τℓ, its τ₀, and the least area of the boxes that it explains.
const FLOOR: f32 = 0.85;
pub const THRESHOLD: f32 = 0.969;
const EXPLAINED_AREA: f32 = 2400.;

#[derive(Clone)]
pub struct FasterRcnn<Net> {
    pub settings: Tiling,
    pub network: Net,
}

/// What a state dict does not hold.
#[derive(Clone, Copy, Debug)]
pub struct Import {
    /// The scale of the tiles that it was trained on.
    pub pixel: Microns,
    pub tile: u32,
    /// torchvision's `min_size`.
    pub input: u32,
    /// Needed where there are several.
    pub class: Option<usize>,
    /// The ε of its batch norms.
    pub epsilon: f32,
    pub threshold: f32,
}

impl Model {
    fn faster_rcnn(settings: Settings, pixel: Microns, architecture: Architecture, network: Weights) -> Result<Self> {
        let network = FasterRcnn { settings: Tiling { pixel, architecture, least_area: 0. }, network };
        Self::new(settings, Networks::FasterRcnn(network), Provenance::default())
    }

    /// The paper's detector, untrained but for its backbone: a ResNet-50 among these tensors.
    pub fn untrained_paper(backbone: Tensors, rng: &mut impl Rng) -> Result<Self> {
        let architecture = Architecture { tile: TILE, input: TILE, classes: 2, class: 1 };
        Self::faster_rcnn(
            Settings::default(),
            PIXEL,
            architecture,
            architecture.untrained(rcnn::backbone_in(backbone)?, rng),
        )
    }

    /// From the state dict of torchvision's `fasterrcnn_resnet50_fpn`.
    pub fn import(path: &Path, import: Import) -> Result<Self> {
        ensure!((0.1..=1.).contains(&import.pixel.0), "the scale of a mitosis detector must be from 0.1 to 1 µm/px");
        let (architecture, mut network) =
            Architecture::import(read_state_dict(path)?, import.tile, import.input, import.class)?;
        network.convert_epsilon(import.epsilon);
        let mut settings = Settings::default();
        settings.coarsest_pixel.0 = settings.coarsest_pixel.0.max(1.2 * import.pixel.0);
        Self::faster_rcnn(with_threshold(settings, import.threshold), import.pixel, architecture, network)
    }

    /// Drops the boxes that are smaller than any that the paper explains.
    pub fn keep_papers_boxes(&mut self) {
        if let Networks::FasterRcnn(FasterRcnn { settings, .. }) = &mut self.networks {
            settings.least_area = settings.least_area.max(EXPLAINED_AREA * (PIXEL.0 / settings.pixel.0).powi(2) as f32);
        }
    }
}

/// The paper's floor, where the threshold leaves room for borderline candidates above that.
pub fn floor_under(threshold: f32) -> Option<f32> {
    (threshold >= 0.9).then_some(FLOOR)
}

fn with_threshold(settings: Settings, threshold: f32) -> Settings {
    Settings { threshold, floor: floor_under(threshold).unwrap_or(threshold / 2.), ..settings }
}

//! Models that are not read from a model file: untrained ones, and imported ones.

use std::path::Path;

use anyhow::{Result, ensure};
use rand::Rng;
use whyslide_dataset::Provenance;
use whyslide_nn::Weights;
use whyslide_rcnn::{self as rcnn, Architecture, read_state_dict};
use whyslide_slide::Microns;
use whyslide_store::Tensors;

use crate::{
    classifier::{self, Heads},
    finder,
    model::{Model, Networks},
    paper::{self, FasterRcnn, Import, Tiling},
    settings::{Settings, Stages},
    two_stage::TwoStage,
};

impl Model {
    /// An untrained default model. `backbone` holds a ResNet-18 under torchvision's names.
    pub fn untrained(backbone: Option<&Tensors>, rng: &mut impl Rng) -> Result<Self> {
        let mut finder = Weights::random(finder::layers(), rng);
        let mut classifier = Weights::random(classifier::layers(Heads::default()), rng);
        if let Some(backbone) = backbone {
            finder.adopt(Weights::load(finder::trunk(), backbone, "")?.standardised());
            classifier.adopt(Weights::load(classifier::trunk(), backbone, "")?.standardised());
        }
        // Mitoses are rare. A head that starts by saying so keeps the first gradients from swamping the backbone.
        finder.get_mut("head.weight").iter_mut().for_each(|weight| *weight *= 0.05);
        finder.get_mut("head.bias")[0] = -3.;
        let networks = Networks::TwoStage(TwoStage { settings: Stages::UNTRAINED, finder, classifier });
        Self::new(Settings::default(), networks, Provenance::default())
    }

    /// The paper's detector, untrained but for its backbone: a ResNet-50 among these tensors.
    pub fn untrained_paper(backbone: Tensors, rng: &mut impl Rng) -> Result<Self> {
        let architecture = Architecture { tile: paper::TILE, input: paper::TILE, classes: 2, class: 1 };
        let network = architecture.untrained(rcnn::backbone_in(backbone)?, rng);
        Self::faster_rcnn(Settings::default(), paper::PIXEL, architecture, network)
    }

    /// From the state dict of torchvision's `fasterrcnn_resnet50_fpn`.
    pub fn import(path: &Path, import: Import) -> Result<Self> {
        ensure!((0.1..=1.).contains(&import.pixel.0), "the scale of a mitosis detector must be from 0.1 to 1 µm/px");
        let (architecture, mut network) =
            Architecture::import(read_state_dict(path)?, import.tile, import.input, import.class)?;
        network.convert_epsilon(import.epsilon);
        let mut settings = Settings::default();
        settings.coarsest_pixel.0 = settings.coarsest_pixel.0.max(1.2 * import.pixel.0);
        Self::faster_rcnn(paper::with_threshold(settings, import.threshold), import.pixel, architecture, network)
    }

    fn faster_rcnn(settings: Settings, pixel: Microns, architecture: Architecture, network: Weights) -> Result<Self> {
        let network = FasterRcnn { settings: Tiling { pixel, architecture, least_area: 0. }, network };
        Self::new(settings, Networks::FasterRcnn(network), Provenance::default())
    }
}

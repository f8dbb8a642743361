//! A detector's weights and settings, and the single file that holds them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Provenance;
use whyslide_nn::Weights;
use whyslide_store::{Decoded, ForeignWeights, Format, Precision, Tensors};

use crate::{
    classifier::{self, Heads},
    finder,
    paper::{self, FasterRcnn, Tiling},
    settings::{Settings, Stages},
    two_stage::TwoStage,
};

/// Either kind of detector, as [`Weights`] or frozen for inference.
#[derive(Clone)]
pub enum Networks<Net> {
    TwoStage(TwoStage<Net>),
    FasterRcnn(FasterRcnn<Net>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum OwnSettings {
    FasterRcnn { faster_rcnn: Tiling },
    TwoStage(Stages),
}

#[derive(Serialize, Deserialize)]
struct AllSettings {
    #[serde(flatten)]
    shared: Settings,
    #[serde(flatten)]
    own: OwnSettings,
}

impl AllSettings {
    fn check(&self) -> Result<()> {
        let Settings { coarsest_pixel, threshold, floor } = self.shared;
        let (pixels, others_are_valid) = match &self.own {
            OwnSettings::FasterRcnn { faster_rcnn } => {
                faster_rcnn.architecture.check()?;
                ([faster_rcnn.pixel; 2], faster_rcnn.least_area >= 0.)
            }
            OwnSettings::TwoStage(stages) => ([stages.finder_pixel, stages.classifier_pixel], stages.is_valid()),
        };
        let is_valid = pixels.iter().chain([&coarsest_pixel]).all(|pixel| (0.1..=4.).contains(&pixel.0))
            && [floor, threshold].iter().all(|score| (0.0..=1.).contains(score));
        ensure!(is_valid && others_are_valid, "its settings are out of range");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    detector: AllSettings,
    seen: Provenance,
}

#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    pub networks: Networks<Weights>,
    /// What it was trained and calibrated on.
    pub seen: Provenance,
    hash: String,
}

impl Model {
    pub const FORMAT: Format = Format { kind: "mitosis model", version: 4 };

    /// The model as its file will give it back.
    pub fn new(settings: Settings, networks: Networks<Weights>, seen: Provenance) -> Result<Self> {
        Self::decode(&Self { settings, networks, seen, hash: String::new() }.encode()?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let model =
            Self::decode(&whyslide_store::read(path)?).map_err(|error| match error.downcast::<ForeignWeights>() {
                Ok(foreign) => anyhow::anyhow!("{foreign}: bring the weights in with `mitosis import`"),
                Err(error) => error,
            });
        model.with_context(|| format!("cannot use {} as a model", path.display()))
    }

    pub fn decode(file: &[u8]) -> Result<Self> {
        let Decoded { tensors, settings: Header { detector, seen }, checksum } = Tensors::decode(file, Self::FORMAT)?;
        detector.check()?;
        let networks = match detector.own {
            OwnSettings::TwoStage(settings) => {
                let heads = Heads::present(|layer| tensors.contains(&format!("classifier.{layer}.weight")));
                let (finder, classifier) = rayon::join(
                    || Weights::load(finder::layers(), &tensors, "finder."),
                    || Weights::load(classifier::layers(heads), &tensors, "classifier."),
                );
                Networks::TwoStage(TwoStage { settings, finder: finder?, classifier: classifier? })
            }
            OwnSettings::FasterRcnn { faster_rcnn: settings } => Networks::FasterRcnn(FasterRcnn {
                network: Weights::load(settings.architecture.layers(), &tensors, "")?,
                settings,
            }),
        };
        Ok(Self { settings: detector.shared, networks, seen, hash: checksum })
    }

    /// The file's bytes. The default's filters are rounded to `f16`; a Faster R-CNN's stay as PyTorch had them.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        let own = match &self.networks {
            Networks::TwoStage(TwoStage { settings, finder, classifier }) => {
                finder.store(&mut tensors, "finder.", Precision::Half);
                classifier.store(&mut tensors, "classifier.", Precision::Half);
                OwnSettings::TwoStage(settings.clone())
            }
            Networks::FasterRcnn(FasterRcnn { settings, network }) => {
                network.store(&mut tensors, "", Precision::Single);
                OwnSettings::FasterRcnn { faster_rcnn: *settings }
            }
        };
        let header = Header { detector: AllSettings { shared: self.settings.clone(), own }, seen: self.seen.clone() };
        tensors.encode(Self::FORMAT, &header)
    }

    /// Identifies the file that this model was read from.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Whether it is the paper's detector.
    pub fn is_faster_rcnn(&self) -> bool {
        matches!(self.networks, Networks::FasterRcnn(_))
    }

    /// The default detector's networks, if it is one.
    pub fn into_two_stage(self) -> Option<TwoStage<Weights>> {
        if let Networks::TwoStage(networks) = self.networks { Some(networks) } else { None }
    }

    /// Makes a Faster R-CNN drop the boxes that are smaller than any that the paper explains.
    pub fn keep_papers_boxes(&mut self) {
        if let Networks::FasterRcnn(FasterRcnn { settings, .. }) = &mut self.networks {
            let explained = paper::EXPLAINED_AREA * (paper::PIXEL.0 / settings.pixel.0).powi(2) as f32;
            settings.least_area = settings.least_area.max(explained);
        }
    }
}

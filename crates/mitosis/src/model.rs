//! A detector's weights and settings, and the single file that holds them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Provenance;
use whyslide_nn::{Weights, resnet};
use whyslide_slide::{Microns, Scale};
use whyslide_store::{Decoded, ForeignWeights, Format, Precision, Tensors};

use crate::{
    classifier, finder,
    paper::{FasterRcnn, Tiling},
    two_stage::{Stages, TwoStage},
};

/// What every kind of detector has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub coarsest_pixel: Microns,
    /// The score from which a candidate is called a mitosis (τ₀).
    pub threshold: f32,
    /// The score from which a candidate is kept and explained (τℓ).
    pub floor: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { coarsest_pixel: Microns(0.6), threshold: 0.5, floor: 0.2 }
    }
}

impl Settings {
    /// Moves the threshold, and the floor with it where that is needed to keep borderline candidates.
    pub fn set_threshold(&mut self, threshold: f32) {
        if threshold <= self.floor {
            self.floor = threshold / 2.;
        }
        self.threshold = threshold;
    }

    /// Refuses an image too coarse to show mitoses.
    pub fn admit(&self, scale: Scale) -> Result<()> {
        let (mpp, coarsest) = (scale.x.max(scale.y), self.coarsest_pixel.0);
        ensure!(
            mpp <= coarsest,
            "at {mpp:.3} µm/px the image is too coarse to show mitoses: they need {coarsest} or finer (20× or 40×)"
        );
        Ok(())
    }
}

/// Either kind of detector, with its networks at rest or ready to run.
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
        let (pixels, others_are_sound) = match &self.own {
            OwnSettings::FasterRcnn { faster_rcnn } => {
                faster_rcnn.architecture.check()?;
                ([faster_rcnn.pixel; 2], faster_rcnn.least_area >= 0.)
            }
            OwnSettings::TwoStage(stages) => ([stages.finder_pixel, stages.classifier_pixel], stages.is_sound()),
        };
        let is_sound = pixels.iter().chain([&coarsest_pixel]).all(|pixel| (0.1..=4.).contains(&pixel.0))
            && [floor, threshold].iter().all(|score| (0.0..=1.).contains(score));
        ensure!(is_sound && others_are_sound, "its settings are out of range");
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
    pub seen: Provenance,
    hash: String,
}

impl Model {
    /// A Faster R-CNN needs version 2, and a tint or a finder with one block in each stage version 3.
    pub const FORMAT: Format = Format { kind: "mitosis model", version: 3 };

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
                let blocks = if tensors.contains(&format!("finder.{}.weight", resnet::SECOND_BLOCK)) { 2 } else { 1 };
                let (finder, classifier) = rayon::join(
                    || Weights::load(finder::layers(blocks), &tensors, "finder."),
                    || Weights::load(classifier::layers(), &tensors, "classifier."),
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
        let (own, version) = match &self.networks {
            Networks::TwoStage(TwoStage { settings, finder, classifier }) => {
                finder.store(&mut tensors, "finder.", Precision::Half);
                classifier.store(&mut tensors, "classifier.", Precision::Half);
                let is_plain = finder.has(resnet::SECOND_BLOCK) && settings.tint.is_none();
                (OwnSettings::TwoStage(settings.clone()), if is_plain { 1 } else { 3 })
            }
            Networks::FasterRcnn(FasterRcnn { settings, network }) => {
                network.store(&mut tensors, "", Precision::Single);
                (OwnSettings::FasterRcnn { faster_rcnn: *settings }, 2)
            }
        };
        let header = Header { detector: AllSettings { shared: self.settings.clone(), own }, seen: self.seen.clone() };
        tensors.encode(Format { version, ..Self::FORMAT }, &header)
    }

    /// Identifies the file that this model was read from.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Whether it is the paper's detector.
    pub fn is_faster_rcnn(&self) -> bool {
        matches!(self.networks, Networks::FasterRcnn(_))
    }
}

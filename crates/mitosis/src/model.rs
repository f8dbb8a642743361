//! A detector's weights and settings, and the single file that holds them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use serde::{Deserialize, Serialize};
use whyslide_dataset::Seen;
use whyslide_nn::{Normalisation, Weights, resnet};
use whyslide_slide::Microns;
use whyslide_store::{Decoded, Format, Precision, Tensors};

use crate::{classifier, finder};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub finder_pixel: Microns,
    pub classifier_pixel: Microns,
    pub coarsest_pixel: Microns,
    pub normalisation: Normalisation,
    /// The finder's score from which a place goes to the classifier.
    pub candidate_threshold: f32,
    /// The score from which a candidate is called a mitosis (τ₀).
    pub threshold: f32,
    /// The score from which a candidate is kept and explained (τℓ).
    pub floor: f32,
    /// How many turned or mirrored views of a candidate are averaged.
    pub views: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            finder_pixel: Microns(0.5),
            classifier_pixel: Microns(0.16),
            coarsest_pixel: Microns(0.6),
            normalisation: Normalisation::IMAGENET,
            candidate_threshold: 0.1,
            threshold: 0.5,
            floor: 0.2,
            views: 4,
        }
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

    fn check(&self) -> Result<()> {
        let pixels = [self.finder_pixel, self.classifier_pixel, self.coarsest_pixel];
        let is_sound = pixels.iter().all(|pixel| (0.1..=4.).contains(&pixel.0))
            && self.normalisation.deviation.iter().all(|&deviation| deviation > 0.)
            && [self.candidate_threshold, self.floor, self.threshold].iter().all(|score| (0.0..=1.).contains(score))
            && (1..=8).contains(&self.views);
        ensure!(is_sound, "its settings are out of range");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    detector: Settings,
    seen: Seen,
}

#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    pub finder: Weights,
    pub classifier: Weights,
    pub seen: Seen,
    hash: String,
}

impl Model {
    pub const FORMAT: Format = Format { kind: "mitosis model", version: 1 };

    /// An untrained model. `backbone` holds a ResNet-18 under torchvision's names.
    pub fn untrained(backbone: Option<&Tensors>, rng: &mut impl Rng) -> Result<Self> {
        let (mut finder, mut classifier) =
            (Weights::random(finder::layers(), rng), Weights::random(classifier::layers(), rng));
        if let Some(backbone) = backbone {
            finder.adopt(Weights::load(resnet::layers(finder::STAGES), backbone, "")?.standardised());
            classifier.adopt(Weights::load(resnet::layers(classifier::STAGES), backbone, "")?.standardised());
        }
        // Mitoses are rare; starting from that belief spares the backbone a first flood of gradient.
        finder.get_mut("head.weight").iter_mut().for_each(|weight| *weight *= 0.05);
        finder.get_mut("head.bias")[0] = -3.;
        Self::decode(
            &Self { settings: Settings::default(), finder, classifier, seen: Seen::default(), hash: String::new() }
                .encode()?,
        )
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(&whyslide_store::read(path)?).with_context(|| format!("cannot use {} as a model", path.display()))
    }

    pub fn decode(file: &[u8]) -> Result<Self> {
        let Decoded { tensors, settings: Header { detector, seen }, checksum } = Tensors::decode(file, Self::FORMAT)?;
        detector.check()?;
        let finder = Weights::load(finder::layers(), &tensors, "finder.")?;
        let classifier = Weights::load(classifier::layers(), &tensors, "classifier.")?;
        Ok(Self { settings: detector, finder, classifier, seen, hash: checksum })
    }

    /// The file's bytes, with the filters in `f16`.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        self.finder.store(&mut tensors, "finder.", Precision::Half);
        self.classifier.store(&mut tensors, "classifier.", Precision::Half);
        tensors.encode(Self::FORMAT, &Header { detector: self.settings.clone(), seen: self.seen.clone() })
    }

    /// Identifies the file that this model was read from.
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

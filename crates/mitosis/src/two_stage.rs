//! The default detector: a finder proposes places, and a classifier judges each.

use anyhow::Result;
use rand::Rng;
use serde::{Deserialize, Serialize};
use whyslide_dataset::{Provenance, augment::MeanDensity};
use whyslide_job::bounded_map;
use whyslide_nn::{Frozen, Normalisation, Weights};
use whyslide_slide::{Microns, Point, Slide, Tissue};
use whyslide_store::Tensors;

use crate::{
    Detection, Model, Networks, Settings, classifier,
    finder::{self, Tile},
    nearby::suppress,
};

/// The halves of an anaphase or telophase are one figure.
const FIGURE_SPACING: Microns = Microns(10.);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    pub finder_pixel: Microns,
    pub classifier_pixel: Microns,
    pub normalisation: Normalisation,
    /// The finder's score from which a place goes to the classifier.
    pub candidate_threshold: f32,
    /// How many turned or mirrored views of a candidate are averaged.
    pub views: usize,
    /// The typical tint of the training images, to which each of the classifier's crops is restained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tint: Option<MeanDensity>,
}

impl Stages {
    const FRESH: Self = Self {
        finder_pixel: Microns(0.5),
        classifier_pixel: Microns(0.16),
        normalisation: Normalisation::IMAGENET,
        candidate_threshold: 0.1,
        views: 4,
        tint: None,
    };

    pub(crate) fn is_sound(&self) -> bool {
        self.normalisation.deviation.iter().all(|&deviation| deviation > 0.)
            && (0.0..=1.).contains(&self.candidate_threshold)
            && (1..=8).contains(&self.views)
            && self.tint.is_none_or(MeanDensity::is_sound)
    }
}

#[derive(Clone)]
pub struct TwoStage<Net> {
    pub settings: Stages,
    pub finder: Net,
    pub classifier: Net,
}

impl Model {
    /// An untrained default model. `backbone` holds a ResNet-18 under torchvision's names.
    pub fn untrained(backbone: Option<&Tensors>, rng: &mut impl Rng) -> Result<Self> {
        let (mut finder, mut classifier) =
            (Weights::random(finder::layers(finder::BLOCKS), rng), Weights::random(classifier::layers(), rng));
        if let Some(backbone) = backbone {
            finder.adopt(Weights::load(finder::trunk(finder::BLOCKS), backbone, "")?.standardised());
            classifier.adopt(Weights::load(classifier::trunk(), backbone, "")?.standardised());
        }
        // Mitoses are rare; starting from that belief spares the backbone a first flood of gradient.
        finder.get_mut("head.weight").iter_mut().for_each(|weight| *weight *= 0.05);
        finder.get_mut("head.bias")[0] = -3.;
        let networks = Networks::TwoStage(TwoStage { settings: Stages::FRESH, finder, classifier });
        Self::new(Settings::default(), networks, Provenance::default())
    }

    /// The default detector's networks, if it is one.
    pub fn into_two_stage(self) -> Option<TwoStage<Weights>> {
        if let Networks::TwoStage(networks) = self.networks { Some(networks) } else { None }
    }
}

impl TwoStage<Weights> {
    pub(crate) fn frozen(&self) -> TwoStage<Frozen> {
        let (finder, classifier) = rayon::join(|| Frozen::new(&self.finder), || Frozen::new(&self.classifier));
        TwoStage { settings: self.settings.clone(), finder, classifier }
    }
}

impl TwoStage<Frozen> {
    /// `tile` is the longest side of the finder's tiles.
    pub(crate) fn detect(
        &self,
        floor: f32,
        tile: u32,
        slide: &Slide,
        tissue: &Tissue,
        advance: &(dyn Fn(f64) + Sync),
    ) -> Result<Vec<Detection>> {
        let tiles = finder::tiles(slide, self.settings.finder_pixel, tile, |corners| tissue.extent_within(corners));
        let in_tile = |tile: &Tile| {
            let peaks = finder::find_in_tile(&self.finder, &self.settings, slide, tile)?;
            let places: Vec<Point> =
                peaks.iter().map(|peak| peak.at).filter(|&at| tissue.holds(at.rounded())).collect();
            classifier::classify(&self.classifier, &self.settings, floor, slide, &places)
                .inspect(|_| advance(1. / tiles.len() as f64))
        };
        let candidates = bounded_map(&tiles, in_tile)?.concat();
        Ok(suppress(candidates, slide.scale(), FIGURE_SPACING, |one| (one.at, one.score), |_, _| true))
    }
}

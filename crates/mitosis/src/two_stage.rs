//! The default detector: a finder proposes places, and a classifier scores each.

use anyhow::Result;
use rayon::prelude::*;
use whyslide_job::{Advance, bounded_map};
use whyslide_nn::{Frozen, Weights};
use whyslide_predictions::{Detection, nearby::suppress};
use whyslide_slide::{Microns, Point, Slide, Tissue};

use crate::{
    classifier,
    finder::{self, Peak, Tile},
    settings::Stages,
};

/// Of candidates closer than this only the best is kept, since the halves of a telophase are one mitosis.
const LEAST_SPACING: Microns = Microns(10.);

#[derive(Clone)]
pub struct TwoStage<Net> {
    pub settings: Stages,
    pub finder: Net,
    pub classifier: Net,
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
        advance: Advance,
    ) -> Result<Vec<Detection>> {
        let tiles = self.tiles(tile, slide, tissue);
        let in_tile = |tile: &Tile| {
            let peaks = finder::find_in_tile(&self.finder, &self.settings, slide, tile)?;
            let candidates = self.classify(floor, slide, tissue, &peaks)?;
            advance(1. / tiles.len() as f64);
            Ok(candidates)
        };
        Ok(one_per_mitosis(bounded_map(&tiles, in_tile)?.concat(), slide))
    }

    /// The finder's tiles that hold tissue.
    pub(crate) fn tiles(&self, longest_side: u32, slide: &Slide, tissue: &Tissue) -> Vec<Tile> {
        finder::tiles(slide, self.settings.finder_pixel, longest_side, |corners| tissue.extent_within(corners))
    }

    /// Those of the finder's peaks that lie in the tissue and score at least the floor.
    pub(crate) fn classify(
        &self,
        floor: f32,
        slide: &Slide,
        tissue: &Tissue,
        peaks: &[Peak],
    ) -> Result<Vec<Detection>> {
        let places: Vec<Point> = peaks.iter().map(|peak| peak.at).filter(|&at| tissue.holds(at.rounded())).collect();
        let crops = places.par_iter().map(|&at| classifier::crop(&self.settings, slide, at));
        let crops = crops.collect::<Result<Vec<_>>>()?;
        let outputs =
            classifier::classify(&self.classifier, &self.settings, &crops, self.settings.more_views_from(floor));
        let kept = places.iter().zip(outputs).filter(|(_, outputs)| outputs.score() >= floor);
        let detection = |(at, outputs): (&Point, classifier::Outputs)| Detection {
            atypical: outputs.atypical(),
            ..Detection::new(at.rounded(), outputs.score(), outputs.features())
        };
        Ok(kept.map(detection).collect())
    }
}

/// Drops each candidate that lies beside a better one, and sorts the rest best first.
pub(crate) fn one_per_mitosis(candidates: Vec<Detection>, slide: &Slide) -> Vec<Detection> {
    suppress(candidates, slide.scale(), LEAST_SPACING, |one| (one.at, one.score), |_, _| true)
}

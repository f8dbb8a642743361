//! Runs Faster R-CNN over a slide's tiles, or on single cells.

use anyhow::Result;
use whyslide_job::bounded_map;
use whyslide_nn::{Frozen, Normalisation, Weights, image_batch};
use whyslide_predictions::{Detection, nearby::suppress};
use whyslide_rcnn::{self as rcnn, Rect, ScoredBox};
use whyslide_slide::{Microns, Point, Slide, Tissue};

use super::tiling::{Tile, Tiling};
use crate::classifier::CROP;

/// In pixels. Two tiles never put a centre at quite the same place, so each takes this much of the other's part.
const SLACK: f32 = 8.;
/// Of two boxes that overlap by more, the better is kept, as within a tile.
const BOX_OVERLAP: f32 = 0.5;
/// Crops classified at once.
const BATCH: usize = 32;

#[derive(Clone)]
pub struct FasterRcnn<Net> {
    pub settings: Tiling,
    pub network: Net,
}

impl FasterRcnn<Weights> {
    pub(crate) fn frozen(&self) -> FasterRcnn<Frozen> {
        FasterRcnn { settings: self.settings, network: Frozen::new(&self.network) }
    }
}

impl FasterRcnn<Frozen> {
    pub(crate) fn in_tile(&self, tile: &[u8]) -> Vec<ScoredBox> {
        rcnn::detect(&self.network, &self.settings.architecture, self.settings.batch(tile))
    }

    /// The boxes in the tissue that reach the floor, in this detector's pixels, best first.
    pub(super) fn boxes(
        &self,
        floor: f32,
        slide: &Slide,
        tissue: &Tissue,
        advance: &(dyn Fn(f64) + Sync),
    ) -> Result<Vec<ScoredBox>> {
        let place = |at: [f32; 2]| self.settings.place(slide, at);
        let mut tiles = self.settings.tiles(slide);
        tiles.retain(|tile| tissue.extent_within([0, 1].map(|end| place(tile.map(|span| span.owned[end])))).is_some());
        let of_tile = |tile: &Tile| {
            let mut found = self.in_tile(&self.settings.read(slide, *tile)?);
            found.retain_mut(|ScoredBox { rect, score, .. }| {
                *rect = rect.moved(tile.map(|span| span.start as f32));
                let is_owned = tile
                    .iter()
                    .zip(rect.centre())
                    .all(|(span, at)| (span.owned[0] - SLACK..span.owned[1] + SLACK).contains(&at));
                *score >= floor
                    && rect.area() >= self.settings.least_area
                    && is_owned
                    && tissue.holds(place(rect.centre()))
            });
            advance(1. / tiles.len() as f64);
            Ok(found)
        };
        let found = bounded_map(&tiles, of_tile)?.concat();
        let reach =
            Microns(found.iter().flat_map(|one| one.rect.size()).fold(1., f32::max) as f64 * self.settings.pixel.0);
        let clash = |a: &ScoredBox, b: &ScoredBox| a.rect.iou(b.rect) > BOX_OVERLAP;
        Ok(suppress(found, slide.scale(), reach, |one| (place(one.rect.centre()), one.score), clash))
    }

    pub(crate) fn detect(
        &self,
        floor: f32,
        slide: &Slide,
        tissue: &Tissue,
        advance: &(dyn Fn(f64) + Sync),
    ) -> Result<Vec<Detection>> {
        let candidate = |ScoredBox { rect, score, features }| {
            let Point { x, y } = self.settings.place(slide, rect.centre());
            Detection::new(
                slide.nearest(Point { x: (100. * x).round() / 100., y: (100. * y).round() / 100. }),
                score,
                features,
            )
        };
        Ok(self.boxes(floor, slide, tissue, advance)?.into_iter().map(candidate).collect())
    }

    /// The logit and the features of the usual box, in the middle of each of some crops laid end to end.
    pub(crate) fn classify<Level: Copy + Into<f32> + Sync>(&self, crops: &[Level]) -> Vec<(f32, Vec<f32>)> {
        let rect = Rect::around([CROP as f32 / 2.; 2], [self.settings.box_side(); 2]);
        let batches = crops
            .chunks(BATCH * CROP * CROP * 3)
            .map(|pixels| image_batch(pixels, CROP, CROP, Normalisation::IMAGENET));
        batches.flat_map(|batch| rcnn::classify(&self.network, &self.settings.architecture, batch, rect)).collect()
    }
}

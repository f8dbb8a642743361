//! The prototype paper's detector: Faster R-CNN over overlapping tiles, with its training and its scoring.

mod checkpoint;
pub mod scoring;
mod spool;
pub(crate) mod train;

use std::path::Path;

use anyhow::{Result, ensure};
use rand::Rng;
use serde::{Deserialize, Serialize};
use whyslide_dataset::{Label, MarkedImage, Seen};
use whyslide_nn::{Frozen, Normalisation, Tensor, Weights, image_batch};
use whyslide_rcnn::{self as rcnn, Detection};
pub use whyslide_rcnn::{Architecture, Rect, read_state_dict};
use whyslide_slide::{Microns, Point, RgbImage, Slide, Tissue, in_lanes};
use whyslide_store::Tensors;

use crate::{Candidate, Model, Networks, Settings, classifier::CROP, nearby::suppress};

/// About that of MIDOG++.
pub const PIXEL: Microns = Microns(0.25);
pub const TILE: u32 = 512;
/// The paper's τℓ, its τ₀, and the least area of the boxes that it explains.
const FLOOR: f32 = 0.85;
pub const THRESHOLD: f32 = 0.969;
const EXPLAINED_AREA: f32 = 2400.;
const TILE_OVERLAP: f32 = 0.2;
/// The side of the box around a point: 50 px at the paper's scale.
const BOX: Microns = Microns(12.5);
/// As within a tile.
const BOX_OVERLAP: f32 = 0.5;
/// Crops judged at once.
const BATCH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tiling {
    pub pixel: Microns,
    pub architecture: Architecture,
    /// Boxes of fewer square pixels are dropped.
    pub least_area: f32,
}

/// Where a tile starts along an axis, and the part of the axis whose boxes it answers for.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    start: u32,
    owned: [f32; 2],
}

/// The last tile ends with the axis. Neighbours meet in the middle of their overlap, so that no box that a tile's
/// edge cuts is reported.
fn spans(length: u32, tile: u32) -> Vec<Span> {
    let (last, step) = (length.saturating_sub(tile), (tile as f32 * (1. - TILE_OVERLAP)).round() as usize);
    let starts: Vec<u32> = (0..last).step_by(step).chain([last]).collect();
    let borders = starts.windows(2).map(|pair| (pair[0] + tile + pair[1]) as f32 / 2.);
    let borders: Vec<f32> = [0.].into_iter().chain(borders).chain([length as f32]).collect();
    starts.iter().zip(borders.windows(2)).map(|(&start, owned)| Span { start, owned: [owned[0], owned[1]] }).collect()
}

/// Across and down.
type Tile = [Span; 2];

impl Tiling {
    fn tiles(&self, slide: &Slide) -> Vec<Tile> {
        let whole = slide.whole(self.pixel);
        let [across, down] = [whole.width, whole.height].map(|length| spans(length, self.architecture.tile));
        down.iter().flat_map(|&row| across.iter().map(move |&column| [column, row])).collect()
    }

    fn read(&self, slide: &Slide, [column, row]: Tile) -> Result<RgbImage> {
        let side = self.architecture.tile;
        slide.read(slide.part(slide.whole(self.pixel), (column.start, row.start), (side, side)))
    }

    fn batch(&self, pixels: &[u8]) -> Tensor<4> {
        let side = self.architecture.tile as usize;
        image_batch(pixels, side, side, Normalisation::IMAGENET)
    }

    /// From this detector's pixels to the slide's.
    fn place(&self, slide: &Slide, at: [f32; 2]) -> Point {
        let [across, down] = at.map(|at| Microns(f64::from(at) * self.pixel.0));
        slide.scale().shifted(Point { x: 0., y: 0. }, across, down)
    }

    fn box_side(&self) -> f32 {
        (BOX.0 / self.pixel.0) as f32
    }

    /// The marked mitoses, in this detector's pixels.
    fn truth(&self, image: &MarkedImage, slide: &Slide) -> Vec<Rect> {
        let (scale, mitoses) = (slide.scale(), image.marks.iter().filter(|mark| mark.label == Label::Mitosis));
        let own = |microns: f64| (microns / self.pixel.0) as f32;
        let side = |size: f64| if size > 0. { own(size * scale.mpp()) } else { self.box_side() };
        mitoses
            .map(|mark| Rect::around([own(mark.at.x * scale.x), own(mark.at.y * scale.y)], [side(mark.size); 2]))
            .collect()
    }
}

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
        Self::new(settings, Networks::FasterRcnn(network), Seen::default())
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

impl FasterRcnn<Weights> {
    pub(crate) fn frozen(&self) -> FasterRcnn<Frozen> {
        FasterRcnn { settings: self.settings, network: Frozen::new(&self.network) }
    }
}

impl FasterRcnn<Frozen> {
    fn in_tile(&self, tile: &[u8]) -> Vec<Detection> {
        rcnn::detect(&self.network, &self.settings.architecture, self.settings.batch(tile))
    }

    /// The boxes in the tissue that reach the floor, in this detector's pixels, best first.
    fn boxes(
        &self,
        floor: f32,
        slide: &Slide,
        tissue: &Tissue,
        advance: &(dyn Fn(f64) + Sync),
    ) -> Result<Vec<Detection>> {
        let place = |at: [f32; 2]| self.settings.place(slide, at);
        let mut tiles = self.settings.tiles(slide);
        tiles.retain(|tile| tissue.extent_within([0, 1].map(|end| place(tile.map(|span| span.owned[end])))).is_some());
        let of_tile = |tile: &Tile| {
            let mut found = self.in_tile(&self.settings.read(slide, *tile)?);
            found.retain_mut(|Detection { rect, score, .. }| {
                *rect = rect.moved(tile.map(|span| span.start as f32));
                // Two tiles never put a centre at quite the same place, so each takes a little of the other's part.
                let is_owned = tile
                    .iter()
                    .zip(rect.centre())
                    .all(|(span, at)| (span.owned[0] - 8.0..span.owned[1] + 8.).contains(&at));
                *score >= floor
                    && rect.area() >= self.settings.least_area
                    && is_owned
                    && tissue.holds(place(rect.centre()))
            });
            advance(1. / tiles.len() as f64);
            Ok(found)
        };
        let found = in_lanes(&tiles, of_tile)?.concat();
        let reach =
            Microns(found.iter().flat_map(|one| one.rect.size()).fold(1., f32::max) as f64 * self.settings.pixel.0);
        let clash = |a: &Detection, b: &Detection| a.rect.iou(b.rect) > BOX_OVERLAP;
        Ok(suppress(found, slide.scale(), reach, |one| (place(one.rect.centre()), one.score), clash))
    }

    pub(crate) fn detect(
        &self,
        floor: f32,
        slide: &Slide,
        tissue: &Tissue,
        advance: &(dyn Fn(f64) + Sync),
    ) -> Result<Vec<Candidate>> {
        let candidate = |Detection { rect, score, features }| {
            let Point { x, y } = self.settings.place(slide, rect.centre());
            Candidate {
                at: slide.nearest(Point { x: (100. * x).round() / 100., y: (100. * y).round() / 100. }),
                score,
                features,
            }
        };
        Ok(self.boxes(floor, slide, tissue, advance)?.into_iter().map(candidate).collect())
    }

    /// The logit and the features of the usual box, in the middle of each of some crops laid end to end.
    pub(crate) fn judge<Level: Copy + Into<f32> + Sync>(&self, crops: &[Level]) -> Vec<(f32, Vec<f32>)> {
        let rect = Rect::around([CROP as f32 / 2.; 2], [self.settings.box_side(); 2]);
        let batches = crops
            .chunks(BATCH * CROP * CROP * 3)
            .map(|pixels| image_batch(pixels, CROP, CROP, Normalisation::IMAGENET));
        batches.flat_map(|batch| rcnn::judge(&self.network, &self.settings.architecture, batch, rect)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_overlap_by_a_fifth_and_own_every_place_once_away_from_their_edges() {
        assert_eq!(spans(1400, 512).iter().map(|span| span.start).collect::<Vec<_>>(), [0, 410, 820, 888]);
        for length in (1..3000).step_by(7) {
            let mut reached = 0.;
            for Span { start, owned: [from, to] } in spans(length, 512) {
                assert!(from == reached && from < to, "{length}");
                assert!(
                    (from == 0. || from >= (start + 51) as f32) && (to == length as f32 || to <= (start + 461) as f32)
                );
                reached = to;
            }
            assert_eq!(reached, length as f32);
        }
    }
}

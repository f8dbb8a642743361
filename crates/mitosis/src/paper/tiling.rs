//! How a slide is cut into the paper's overlapping tiles, and where its marks lie in them.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whyslide_dataset::{Label, MarkedImage};
use whyslide_nn::{Normalisation, Tensor, image_batch};
use whyslide_rcnn::{Architecture, Rect};
use whyslide_slide::{Microns, Point, RgbImage, Slide};

const TILE_OVERLAP: f32 = 0.2;
/// The side of the box around a point: 50 px at the paper's scale.
const BOX: Microns = Microns(12.5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tiling {
    pub pixel: Microns,
    pub architecture: Architecture,
    /// Boxes of fewer square pixels are dropped.
    pub least_area: f32,
}

/// Where a tile starts along an axis, and the part of the axis in which its boxes are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub start: u32,
    pub owned: [f32; 2],
}

/// The last tile ends with the axis. Neighbours meet in the middle of their overlap, so that no box that a tile's
/// edge cuts is reported.
fn spans(length: u32, tile: u32) -> Vec<Span> {
    let last = length.saturating_sub(tile);
    let step = (tile as f32 * (1. - TILE_OVERLAP)).round() as usize;
    let starts: Vec<u32> = (0..last).step_by(step).chain([last]).collect();
    let borders = starts.windows(2).map(|pair| (pair[0] + tile + pair[1]) as f32 / 2.);
    let borders: Vec<f32> = [0.].into_iter().chain(borders).chain([length as f32]).collect();
    starts.iter().zip(borders.windows(2)).map(|(&start, owned)| Span { start, owned: [owned[0], owned[1]] }).collect()
}

/// Across and down.
pub(crate) type Tile = [Span; 2];

impl Tiling {
    pub(crate) fn tiles(&self, slide: &Slide) -> Vec<Tile> {
        let whole = slide.whole(self.pixel);
        let [across, down] = [whole.width, whole.height].map(|length| spans(length, self.architecture.tile));
        down.iter().flat_map(|&row| across.iter().map(move |&column| [column, row])).collect()
    }

    pub(crate) fn read(&self, slide: &Slide, [column, row]: Tile) -> Result<RgbImage> {
        let side = self.architecture.tile;
        slide.read(slide.part(slide.whole(self.pixel), (column.start, row.start), (side, side)))
    }

    pub(crate) fn batch(&self, pixels: &[u8]) -> Tensor<4> {
        let side = self.architecture.tile as usize;
        image_batch(pixels, side, side, Normalisation::IMAGENET)
    }

    /// From this detector's pixels to the slide's.
    pub(crate) fn place(&self, slide: &Slide, at: [f32; 2]) -> Point {
        let [across, down] = at.map(|at| Microns(f64::from(at) * self.pixel.0));
        slide.scale().shifted(Point { x: 0., y: 0. }, across, down)
    }

    pub(crate) fn box_side(&self) -> f32 {
        (BOX.0 / self.pixel.0) as f32
    }

    /// The marked mitoses, in this detector's pixels.
    pub(crate) fn truth(&self, image: &MarkedImage, slide: &Slide) -> Vec<Rect> {
        let scale = slide.scale();
        let mitoses = image.marks.iter().filter(|mark| mark.label == Label::Mitosis);
        let own = |microns: f64| (microns / self.pixel.0) as f32;
        let side = |size: f64| if size > 0. { own(size * scale.mpp()) } else { self.box_side() };
        mitoses
            .map(|mark| Rect::around([own(mark.at.x * scale.x), own(mark.at.y * scale.y)], [side(mark.size); 2]))
            .collect()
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

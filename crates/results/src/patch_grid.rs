//! Where a map's patches lie on the slide, in full-resolution pixels.

use geo::{MapCoords, MultiPolygon, Polygon, Rect, coord};
use whyslide_predictions::RegionMap;
use whyslide_slide::{Region, Slide, View};

/// The edges of the columns and rows of patches.
pub struct PatchGrid([Vec<f64>; 2]);

fn rounded(pixels: f64) -> f64 {
    (pixels * 100.).round() / 100.
}

impl PatchGrid {
    pub fn new(slide: &Slide, view: View, patch: usize) -> Self {
        let axes = [(view.width, slide.scale().x, slide.size().0), (view.height, slide.scale().y, slide.size().1)];
        Self(axes.map(|(length, mpp, full)| {
            (0..length)
                .step_by(patch)
                .chain([length])
                .map(|at| rounded(f64::from(at) * view.pixel.0 / mpp).min(full.into()))
                .collect()
        }))
    }

    pub fn rect(&self, index: usize) -> Rect {
        let [across, down] = &self.0;
        let columns = across.len() - 1;
        let (x, y) = (index % columns, index / columns);
        Rect::new((across[x], down[y]), (across[x + 1], down[y + 1]))
    }

    pub fn area(&self, chosen: &[bool]) -> f64 {
        (0..chosen.len())
            .filter(|&index| chosen[index])
            .map(|index| self.rect(index))
            .fold(0., |sum, rect| sum + rect.width() * rect.height())
    }

    pub fn outlines(&self, map: &RegionMap) -> MultiPolygon {
        let mut runs: Vec<Polygon> = Vec::new();
        let mut next = 0;
        for run in map.marked.chunks(map.columns).flat_map(|row| row.chunk_by(|a, b| a == b)) {
            runs.extend(
                run[0].then(|| Rect::new(self.rect(next).min(), self.rect(next + run.len() - 1).max()).to_polygon()),
            );
            next += run.len();
        }
        // The union works on a grid of integers, which leaves a trace in the last digits.
        Region::new(&runs).polygons().map_coords(|at| coord! { x: rounded(at.x), y: rounded(at.y) })
    }
}

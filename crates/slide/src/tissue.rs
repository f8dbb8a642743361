//! Where a slide has tissue.

use anyhow::Result;

use crate::{Microns, Point, Scale, Slide};

/// About one cell: finer than that, gaps between cells would count as glass.
const CELL: Microns = Microns(16.);

/// A coarse grid over a slide, true where there is stained tissue.
#[derive(Clone, Debug)]
pub struct Tissue {
    columns: usize,
    cells: Vec<bool>,
    /// The size of a cell in full-resolution pixels.
    step: [f64; 2],
    scale: Scale,
}

/// Both stains absorb green most, which glass, shadows and black, green and blue ink do not.
fn is_stained([red, green, blue]: [u8; 3]) -> bool {
    let [red, green, blue] = [red, green, blue].map(i32::from);
    red + blue - 2 * green >= 10 && red >= green - 20
}

impl Tissue {
    pub fn of(slide: &Slide) -> Result<Self> {
        let picture = slide.read(slide.whole(CELL))?;
        let step = [
            f64::from(slide.size().0) / f64::from(picture.width()),
            f64::from(slide.size().1) / f64::from(picture.height()),
        ];
        let cells = picture.pixels().map(|pixel| is_stained(pixel.0)).collect();
        Ok(Self { columns: picture.width() as usize, cells, step, scale: slide.scale() })
    }

    /// The cells that a range of pixels touches along an axis, and one more on either side.
    fn near(&self, axis: usize, from: f64, to: f64) -> std::ops::Range<usize> {
        let length = [self.columns, self.cells.len() / self.columns][axis];
        ((from / self.step[axis] - 1.) as usize).min(length)..((to / self.step[axis] + 2.) as usize).min(length)
    }

    /// Whether a place is in tissue or right beside it.
    pub fn holds(&self, at: Point) -> bool {
        self.extent_within([at; 2]).is_some()
    }

    /// The corners of a rectangle around all that [`Tissue::holds`] between two corners.
    pub fn extent_within(&self, [from, to]: [Point; 2]) -> Option<[Point; 2]> {
        let cells = self.near(1, from.y, to.y).flat_map(|y| self.near(0, from.x, to.x).map(move |x| [x, y]));
        let found = cells.filter(|[x, y]| self.cells[y * self.columns + x]).map(|cell| [cell; 2]);
        let [low, high] = found.reduce(|[low, high], [cell, _]| {
            [[0, 1].map(|axis| low[axis].min(cell[axis])), [0, 1].map(|axis| high[axis].max(cell[axis]))]
        })?;
        let corner = |[x, y]: [usize; 2], out: f64| Point {
            x: (x as f64 + out) * self.step[0],
            y: (y as f64 + out) * self.step[1],
        };
        Some([corner(low, -1.), corner(high, 2.)])
    }

    pub fn area_mm2(&self) -> f64 {
        self.area_within_mm2(Point { x: 0., y: 0. }, Point { x: f64::INFINITY, y: f64::INFINITY })
    }

    /// The tissue in the rectangle between two corners.
    pub fn area_within_mm2(&self, from: Point, to: Point) -> f64 {
        let overlap = |index: usize, step: f64, from: f64, to: f64| {
            (to.min((index + 1) as f64 * step) - from.max(index as f64 * step)).max(0.)
        };
        let areas = (0..self.cells.len()).filter(|&cell| self.cells[cell]).map(|cell| {
            overlap(cell % self.columns, self.step[0], from.x, to.x)
                * overlap(cell / self.columns, self.step[1], from.y, to.y)
        });
        self.scale.area_mm2(areas.fold(0., |sum, area| sum + area))
    }
}

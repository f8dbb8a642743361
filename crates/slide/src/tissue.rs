//! Where a slide has tissue.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, GrayAlphaImage, GrayImage, ImageFormat, LumaA, RgbImage};
use rayon::prelude::*;
use whyslide_job::bounded_map;

use crate::{Microns, Point, Region, Scale, Scene, Slide, View};

/// The side of a cell of the grid, in microns. On a finer grid, the gaps between the tissue's own cells would be glass.
const CELL: f64 = 16.;
/// On a slide of more than 2,000 mm², the cells are made larger so that there are no more than this.
const MOST_CELLS: f64 = 8e6;
/// A cell's colour and texture come from this many pixels, across and down.
const SAMPLES: u32 = 4;
/// A cell is glass unless this share of its pixels is darker or more coloured than glass.
const LEAST_FILLED: f32 = 0.4;
/// The slide is read in square blocks of this many cells across.
const BLOCK: u32 = 128;
/// Less than this, of a cell or a pixel, is an error of rounding.
const SLIVER: f64 = 1e-9;

/// What a cell of the grid holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Glass,
    /// Pen marks, scanner borders and anything else that is neither stain nor glass.
    Ink,
    Stained,
    /// Tissue, unless it is the blurred edge of some ink.
    Doubtful,
    /// Textured and without any colour.
    Grey,
}

/// Both stains absorb green most, which glass, shadows, and black or green ink do not. Blue and red ink can have
/// the colour of tissue, but not its texture.
fn classify([red, green, blue]: [f32; 3], texture: f32) -> Content {
    let magenta = red + blue - 2. * green;
    if red - green > 90. && blue - green < (red - green) / 4. && texture < 8. {
        Content::Ink
    } else if magenta >= 16. && red >= green + 4. {
        Content::Stained
    } else if magenta >= 8. && red >= green - 2. && texture >= 2.
        || magenta >= 24. && red >= green - 25. && texture >= 8.
    {
        Content::Doubtful
    } else if magenta.abs() < 1. && (red - blue).abs() < 1. && (30.0..225.).contains(&green) && texture >= 3. {
        Content::Grey
    } else if red.min(green).min(blue) < 190. {
        Content::Ink
    } else {
        Content::Glass
    }
}

/// Whether a pixel is so pale that [`classify`] could not take anything near its colour for tissue.
fn is_bare(pixel: [u8; 3]) -> bool {
    let [red, green, blue] = pixel.map(i32::from);
    green >= 230 && red + blue - 2 * green < 6
}

/// Classifies each cell of a block, row by row. The slide's edge may cut the last ones short.
fn classify_block(block: &RgbImage, [columns, rows]: [u32; 2]) -> Vec<Content> {
    let along = |cell: u32, length: u32| (cell * SAMPLES).min(length - 1)..length.min((cell + 1) * SAMPLES);
    let of_cell = |cell: u32| {
        let places = along(cell / columns, block.height())
            .flat_map(|y| along(cell % columns, block.width()).map(move |x| (x, y)));
        let count = places.clone().count() as f32;
        let pixels = places.map(|place| block[place].0.map(f32::from));
        // A cell that the tissue only grazes is glass, or every outline would add to the area.
        let filled = pixels.clone().filter(|[red, green, blue]| *green < 225. || red + blue - 2. * green >= 8.).count();
        if (filled as f32) < LEAST_FILLED * count {
            return Content::Glass;
        }
        let mean = [0, 1, 2].map(|channel| pixels.clone().map(|pixel| pixel[channel]).sum::<f32>() / count);
        classify(mean, pixels.map(|pixel| (pixel[1] - mean[1]).abs()).sum::<f32>() / count)
    };
    (0..columns * rows).map(of_cell).collect()
}

/// A [`Tissue`] as results keep it.
#[derive(Clone, Debug, PartialEq)]
pub struct TissueMask {
    /// The size of a cell, in full-resolution pixels.
    pub step: [f64; 2],
    /// Has a grey pixel for each cell, which says how much of it was analysed. Tissue outside the region is black
    /// like glass, but transparent.
    pub png: Vec<u8>,
}

impl TissueMask {
    /// How much of each cell was analysed, from 0 to 255.
    pub fn cells(&self) -> Result<GrayImage> {
        Ok(self.decode()?.into_luma8())
    }

    fn decode(&self) -> Result<DynamicImage> {
        image::load_from_memory_with_format(&self.png, ImageFormat::Png).context("the tissue mask is damaged")
    }
}

/// A coarse grid over a slide, which says what is to be analysed.
#[derive(Clone)]
pub struct Tissue {
    size: [usize; 2],
    is_tissue: Vec<bool>,
    /// How much of each cell is tissue in the region, from 0 to 255.
    cover: Vec<u8>,
    /// The size of a cell, and of the slide, in full-resolution pixels.
    step: [f64; 2],
    extent: Point,
    scale: Scale,
    region: Option<Arc<Region>>,
    /// Whether the image has no colour, so that darkness stood in for stain.
    pub is_grey: bool,
    /// Whether most of what is not glass has colours that H&E does not.
    pub is_foreign: bool,
}

impl Tissue {
    pub fn of(slide: &Slide) -> Result<Self> {
        let scale = slide.scale();
        let extent = Point { x: slide.size().0.into(), y: slide.size().1.into() };
        let cell = CELL.max((slide.area_mm2() * 1e6 / MOST_CELLS).sqrt());
        let step = [cell / scale.x, cell / scale.y];
        let [columns, rows] = [extent.x / step[0], extent.y / step[1]].map(|cells| cells.ceil() as u32);
        let corners: Vec<_> = (0..rows)
            .step_by(BLOCK as usize)
            .flat_map(|y| (0..columns).step_by(BLOCK as usize).map(move |x| (x, y)))
            .collect();
        let whole = slide.whole(Microns(cell / f64::from(SAMPLES)));
        let blocks = bounded_map(&corners, |&(x, y)| {
            let left = (x * SAMPLES).min(whole.width - 1);
            let top = (y * SAMPLES).min(whole.height - 1);
            let size = ((BLOCK * SAMPLES).min(whole.width - left), (BLOCK * SAMPLES).min(whole.height - top));
            let view = slide.part(whole, (left, top), size);
            let cells = [BLOCK.min(columns - x), BLOCK.min(rows - y)];
            // Most of a slide is bare, which a glance at a coarser level shows for a fraction of the decoding.
            let glance = View { pixel: Microns(cell), width: cells[0], height: cells[1], ..view };
            if slide.has_levels() && slide.read(glance)?.pixels().all(|pixel| is_bare(pixel.0)) {
                return Ok(vec![Content::Glass; (cells[0] * cells[1]) as usize]);
            }
            Ok(classify_block(&slide.read(view)?, cells))
        })?;
        let content_at = |x: usize, y: usize| {
            let side = BLOCK as usize;
            let left = x / side * side;
            blocks[y / side * (columns as usize).div_ceil(side) + x / side]
                [y % side * side.min(columns as usize - left) + x % side]
        };
        let count = |wanted: Content| blocks.iter().flatten().filter(|&&content| content == wanted).count();
        let is_grey =
            count(Content::Stained) + count(Content::Doubtful) == 0 && count(Content::Grey) > count(Content::Ink);
        let size = [columns as usize, rows as usize];
        let is_tissue = |x: usize, y: usize| match content_at(x, y) {
            Content::Stained => true,
            Content::Doubtful => {
                beside(y, y, size[1]).all(|y| beside(x, x, size[0]).all(|x| content_at(x, y) != Content::Ink))
            }
            content => content == Content::Grey && is_grey,
        };
        let is_tissue: Vec<bool> =
            (0..size[0] * size[1]).into_par_iter().map(|cell| is_tissue(cell % size[0], cell / size[0])).collect();
        let cover = is_tissue.iter().map(|&is_tissue| 255 * u8::from(is_tissue)).collect();
        let is_foreign = count(Content::Ink) > 2 * is_tissue.iter().filter(|&&is_tissue| is_tissue).count();
        let tissue = Self { size, is_tissue, cover, step, extent, scale, region: None, is_grey, is_foreign };
        let scenes @ [_, _, ..] = slide.scenes() else { return Ok(tissue) };
        // A cell across a scene's edge counts only for its part of the scene. The mask then says it all.
        let rectangle = |scene: &Scene| {
            let [x, y, width, height] = [scene.x, scene.y, scene.width, scene.height].map(f64::from);
            geo::Rect::new((x, y), (x + width, y + height)).to_polygon()
        };
        let scanned = Region::new(&scenes.iter().map(rectangle).collect::<Vec<_>>());
        Ok(Self { region: None, ..tissue.limited_to(Arc::new(scanned)) })
    }

    pub fn to_mask(&self) -> Result<TissueMask> {
        let [columns, rows] = self.size.map(|cells| cells as u32);
        let cells = GrayAlphaImage::from_fn(columns, rows, |x, y| {
            let cell = (y * columns + x) as usize;
            [self.cover[cell], if self.is_left_out(cell) { 0 } else { 255 }].into()
        });
        Ok(TissueMask { step: self.step, png: crate::encode_png(&cells)? })
    }

    /// Needs only the slide's size and scale. A mask has no outlines, so to test places as exactly as the run did,
    /// limit the tissue to the run's region again. That does not change its area.
    pub fn from_mask(mask: &TissueMask, slide: &Slide) -> Result<Self> {
        let cells = mask.decode()?.into_luma_alpha8();
        ensure!(mask.step.iter().all(|&step| step > 0. && step.is_finite()), "the tissue mask is damaged");
        Ok(Self {
            size: [cells.width() as usize, cells.height() as usize],
            is_tissue: cells.pixels().map(|&LumaA([cover, alpha])| cover > 0 || alpha == 0).collect(),
            cover: cells.pixels().map(|cell| cell[0]).collect(),
            step: mask.step,
            extent: Point { x: slide.size().0.into(), y: slide.size().1.into() },
            scale: slide.scale(),
            region: None,
            is_grey: false,
            is_foreign: false,
        })
    }

    /// The same tissue, less what lies outside the region. A second call narrows it further.
    pub fn limited_to(mut self, region: Arc<Region>) -> Self {
        let region = match &self.region {
            Some(earlier) => Arc::new(earlier.intersection(&region)),
            None => region,
        };
        // The slide's edge cuts the last cells short, and their shares are of what is left.
        let borders = |axis: usize, extent: f64| {
            let starts = (0..self.size[axis]).map(|cell| cell as f64 * self.step[axis]);
            let last = (self.size[axis] - 1) as f64 * self.step[axis];
            starts.chain([extent.clamp(last + SLIVER, last + self.step[axis].max(SLIVER))]).collect::<Vec<_>>()
        };
        let across = borders(0, self.extent.x);
        let down = borders(1, self.extent.y);
        self.cover.par_chunks_mut(self.size[0]).zip(down.par_windows(2)).for_each(|(row, span)| {
            for (cover, share) in row.iter_mut().zip(region.shares_of_row(&across, span[0], span[1])) {
                // A cell stays in however little of it is in the region, so that a mitosis there is still found.
                let share = if share < SLIVER { 0 } else { (share * 255.).round().max(1.) as u8 };
                *cover = share.min(*cover);
            }
        });
        Self { region: Some(region), ..self }
    }

    /// Whether a cell is tissue that lies wholly outside the region.
    fn is_left_out(&self, cell: usize) -> bool {
        self.is_tissue[cell] && self.cover[cell] == 0
    }

    fn cell_of(&self, at: Point) -> [usize; 2] {
        [(0, at.x), (1, at.y)].map(|(axis, pixels)| ((pixels / self.step[axis]) as usize).min(self.size[axis] - 1))
    }

    /// Whether a place's own cell is tissue, and in the region.
    pub fn covers(&self, at: Point) -> bool {
        let [x, y] = self.cell_of(at);
        self.cover[y * self.size[0] + x] > 0 && self.region.as_ref().is_none_or(|region| region.contains(at))
    }

    /// Whether a mitosis at this place is counted. It must be in the region, and a third of the cells around it must be
    /// tissue, which keeps one beside a small gap in the tissue and drops a speck on the glass.
    pub fn holds(&self, at: Point) -> bool {
        let [x, y] = self.cell_of(at);
        let around = beside(y, y, self.size[1])
            .flat_map(|y| beside(x, x, self.size[0]).map(move |x| self.is_tissue[y * self.size[0] + x]));
        3 * around.clone().filter(|&is_tissue| is_tissue).count() >= around.count()
            && !self.is_left_out(y * self.size[0] + x)
            && self.region.as_ref().is_none_or(|region| region.contains(at))
    }

    /// The corners of a rectangle around every place between two corners that the tissue [holds](Tissue::holds).
    pub fn extent_within(&self, corners: [Point; 2]) -> Option<[Point; 2]> {
        let [from, to] = corners.map(|corner| self.cell_of(corner));
        let cells = beside(from[1], to[1], self.size[1])
            .flat_map(|y| beside(from[0], to[0], self.size[0]).map(move |x| [x, y]));
        let found = cells.filter(|[x, y]| self.cover[y * self.size[0] + x] > 0).map(|cell| [cell; 2]);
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
        self.area_within_mm2(Point { x: 0., y: 0. }, self.extent)
    }

    /// The tissue in the rectangle between two corners.
    pub fn area_within_mm2(&self, from: Point, to: Point) -> f64 {
        let to = Point { x: to.x.min(self.extent.x), y: to.y.min(self.extent.y) };
        let [first, last] = [from, to].map(|corner| self.cell_of(corner));
        let overlap = |index: usize, step: f64, from: f64, to: f64| {
            (to.min((index + 1) as f64 * step) - from.max(index as f64 * step)).max(0.)
        };
        let areas = (first[1]..=last[1]).flat_map(|y| (first[0]..=last[0]).map(move |x| (x, y))).map(|(x, y)| {
            f64::from(self.cover[y * self.size[0] + x]) / 255.
                * overlap(x, self.step[0], from.x, to.x)
                * overlap(y, self.step[1], from.y, to.y)
        });
        self.scale.area_mm2(areas.fold(0., |sum, area| sum + area))
    }
}

/// The cells from `first` to `last` along an axis, and one more on either side.
fn beside(first: usize, last: usize, length: usize) -> Range<usize> {
    first.saturating_sub(1)..length.min(last + 2)
}

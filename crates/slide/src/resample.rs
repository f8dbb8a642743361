//! Reads any rectangle of a source at any resolution.

use anyhow::Result;
use fast_image_resize::{
    FilterType, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedImage, TypedImageRef},
    pixels::U8x3,
};
use image::{RgbImage, imageops};

use crate::source::{Excerpt, Reader, Source};

/// A larger read is done in halves, so that memory does not grow with the area under it.
const MAX_SOURCE_PIXELS: f64 = 8e6;
/// For analysis, a reduced level is used only where it is this much finer than the result. Scanners reduce with
/// different filters, and reducing further evens those out.
pub(crate) const FOR_ANALYSIS: f64 = 1.9;
/// The eye needs no such margin. This is a little under 1 because a level's downsample is seldom exact.
pub(crate) const FOR_DISPLAY: f64 = 0.98;

/// A grid of pixels to compute.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// The top left corner, in full-resolution pixels.
    pub origin: [f64; 2],
    /// The sides of one pixel of the grid, in full-resolution pixels.
    pub step: [f64; 2],
    pub size: [u32; 2],
}

/// Reads from the coarsest level that is `oversampling` times as fine as the grid.
pub(crate) fn read(source: &Source, grid: Grid, oversampling: f64) -> Result<RgbImage> {
    let suits = |downsample: [f64; 2]| (0..2).all(|axis| downsample[axis] * oversampling <= grid.step[axis]);
    let level = source.levels.iter().rposition(|level| suits(level.downsample)).unwrap_or(0);
    read_level(&*source.reader, level, source.levels[level].downsample, grid)
}

pub(crate) fn read_level(reader: &dyn Reader, level: usize, downsample: [f64; 2], grid: Grid) -> Result<RgbImage> {
    let Grid { origin, step, size } = grid;
    let start = [0, 1].map(|axis| origin[axis] / downsample[axis]);
    let stride = [0, 1].map(|axis| step[axis] / downsample[axis]);
    let extent = [0, 1].map(|axis| f64::from(size[axis]) * stride[axis]);
    if extent[0] * extent[1] > MAX_SOURCE_PIXELS && size != [1, 1] {
        return in_halves(grid, |half| read_level(reader, level, downsample, half));
    }
    if stride.iter().all(|stride| (stride - 1.).abs() < 1e-9)
        && start.iter().all(|start| (start - start.round()).abs() < 1e-6)
    {
        let mut excerpt = Excerpt::new(start[0].round() as i64, start[1].round() as i64, size[0], size[1]);
        reader.read(level, &mut excerpt)?;
        return Ok(RgbImage::from_raw(size[0], size[1], excerpt.pixels).expect("the excerpt has that size"));
    }

    // The filter sees past the grid's edge, so that a pixel is the same in whichever view it is read.
    let reach = stride[0].max(stride[1]).max(2.).ceil() + 1.;
    let [left, top] = start.map(|start| start.floor() - reach);
    let [columns, rows] = extent.map(|length| (length.ceil() + 2. * reach + 1.) as u32);
    let mut excerpt = Excerpt::new(left as i64, top as i64, columns, rows);
    reader.read(level, &mut excerpt)?;

    let filter = if stride[0].min(stride[1]) >= 1. { FilterType::Hamming } else { FilterType::CatmullRom };
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(
        start[0] - left,
        start[1] - top,
        extent[0],
        extent[1],
    );
    let mut result = RgbImage::new(size[0], size[1]);
    let from = TypedImageRef::<U8x3>::from_buffer(columns, rows, &excerpt.pixels)?;
    Resizer::new().resize_typed(&from, &mut TypedImage::from_buffer(size[0], size[1], &mut result)?, &options)?;
    Ok(result)
}

/// The halves are read one after the other, since each uses all threads for its decoding and resizing.
fn in_halves(grid: Grid, read: impl Fn(Grid) -> Result<RgbImage>) -> Result<RgbImage> {
    let axis = usize::from(grid.size[1] >= grid.size[0]);
    let length = grid.size[axis];
    let mut result = RgbImage::new(grid.size[0], grid.size[1]);
    for (start, length) in [(0, length / 2), (length / 2, length.div_ceil(2))] {
        let mut half = grid;
        half.origin[axis] += f64::from(start) * grid.step[axis];
        half.size[axis] = length;
        let mut place = [0; 2];
        place[axis] = start.into();
        imageops::replace(&mut result, &read(half)?, place[0], place[1]);
    }
    Ok(result)
}

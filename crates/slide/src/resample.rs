//! Reads any rectangle of a source at any resolution.

use anyhow::Result;
use fast_image_resize::{
    FilterType, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedImage, TypedImageRef},
    pixels::U8x3,
};
use image::{RgbImage, imageops};

use crate::formats::{Excerpt, Source};

/// A larger read is done in halves, so that memory does not grow with the area under it.
const MOST_SOURCE_PIXELS: f64 = 8e6;
/// A reduced level is used only where it is this much finer than the result. Makers reduce with different filters,
/// and reducing further evens those out.
pub(crate) const FOR_ANALYSIS: f64 = 1.9;
/// The eye needs no such margin. A little under 1, since a level's downsample is seldom exact.
pub(crate) const FOR_DISPLAY: f64 = 0.98;

/// The coarsest level that is `oversampling` times as fine as `step`.
pub(crate) fn level_for(source: &Source, step: [f64; 2], oversampling: f64) -> usize {
    let suits = |downsample: [f64; 2]| (0..2).all(|axis| downsample[axis] * oversampling <= step[axis]);
    source.levels.iter().rposition(|level| suits(level.downsample)).unwrap_or(0)
}

/// `origin` and `step`, the side of a pixel of the result, are in full-resolution pixels.
pub(crate) fn read(
    source: &Source,
    level: usize,
    origin: [f64; 2],
    step: [f64; 2],
    size: [u32; 2],
) -> Result<RgbImage> {
    let downsample = source.levels[level].downsample;
    let (start, stride) =
        ([0, 1].map(|axis| origin[axis] / downsample[axis]), [0, 1].map(|axis| step[axis] / downsample[axis]));
    let extent = [0, 1].map(|axis| f64::from(size[axis]) * stride[axis]);
    if extent[0] * extent[1] > MOST_SOURCE_PIXELS && size != [1, 1] {
        return in_halves(source, level, origin, step, size);
    }
    if stride.iter().all(|stride| (stride - 1.).abs() < 1e-9)
        && start.iter().all(|start| (start - start.round()).abs() < 1e-6)
    {
        let mut excerpt = Excerpt::new(start[0].round() as i64, start[1].round() as i64, size[0], size[1]);
        source.reader.read(level, &mut excerpt)?;
        return Ok(RgbImage::from_raw(size[0], size[1], excerpt.pixels).expect("the excerpt has that size"));
    }

    // The filter sees past the view's edge, so that a pixel is the same in whichever view it is read.
    let reach = stride[0].max(stride[1]).max(2.).ceil() + 1.;
    let [left, top] = start.map(|start| start.floor() - reach);
    let [columns, rows] = extent.map(|length| (length.ceil() + 2. * reach + 1.) as u32);
    let mut excerpt = Excerpt::new(left as i64, top as i64, columns, rows);
    source.reader.read(level, &mut excerpt)?;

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

/// One after the other: each half uses all threads for its decoding and resizing.
fn in_halves(source: &Source, level: usize, origin: [f64; 2], step: [f64; 2], size: [u32; 2]) -> Result<RgbImage> {
    let (axis, mut result) = (usize::from(size[1] >= size[0]), RgbImage::new(size[0], size[1]));
    for (start, length) in [(0, size[axis] / 2), (size[axis] / 2, size[axis].div_ceil(2))] {
        let (mut origin, mut size, mut place) = (origin, size, [0; 2]);
        (origin[axis], size[axis], place[axis]) = (origin[axis] + f64::from(start) * step[axis], length, start.into());
        imageops::replace(&mut result, &read(source, level, origin, step, size)?, place[0], place[1]);
    }
    Ok(result)
}

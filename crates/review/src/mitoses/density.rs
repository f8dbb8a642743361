//! Two maps of a slide: what was analysed, and how dense its figures are.

use anyhow::Result;
use serde::Serialize;
use whyslide_slide::{GrayImage, Point, RgbImage, RgbaImage, Slide, Tissue, TissueMask, encode_png};

use crate::Record;

/// In microns. Sixteen such squares make about one hotspot window.
const SQUARE: f64 = 400.;
const SQUARES_ACROSS: [f64; 2] = [8., 80.];
const UNANALYSED: [u8; 3] = [130, 150, 140];

/// The overview, with all that was not analysed turned a flat grey-green, which H&E never is.
pub(super) fn analysed(overview: &RgbImage, slide: &Slide, tissue: &Tissue) -> RgbImage {
    let along = |pixel: u32, pixels: u32, full: u32| (f64::from(pixel) + 0.5) * f64::from(full) / f64::from(pixels);
    let (width, height) = (overview.width().div_ceil(2), overview.height().div_ceil(2));
    RgbImage::from_fn(width, height, |x, y| {
        let (pixel, at) = (
            overview[(2 * x, 2 * y)],
            Point { x: along(x, width, slide.size().0), y: along(y, height, slide.size().1) },
        );
        if tissue.covers(at) { pixel } else { UNANALYSED.map(|base| base + pixel[1] / 5).into() }
    })
}

/// Reads the mask back from that picture, for results of version 0.1.0, which kept nothing else of it.
pub(super) fn cover_in(analysed: &RgbImage, record: &Record) -> Result<TissueMask> {
    let cells = GrayImage::from_fn(analysed.width(), analysed.height(), |x, y| {
        let [red, green, blue] = analysed[(x, y)].0.map(i32::from);
        [if 2 * green - red - blue > 8 { 0 } else { 255 }].into()
    });
    let step = [(record.width, cells.width()), (record.height, cells.height())];
    Ok(TissueMask { step: step.map(|(pixels, cells)| f64::from(pixels) / f64::from(cells)), png: encode_png(&cells)? })
}

/// A pixel for each cell, clear where that was analysed.
pub fn unanalysed_png(cover: &TissueMask) -> Result<Vec<u8>> {
    let (cells, [red, green, blue]) = (cover.cells()?, UNANALYSED);
    let pixel = |x, y| [red, green, blue, (255 - cells[(x, y)][0]) / 3 * 2].into();
    encode_png(&RgbaImage::from_fn(cells.width(), cells.height(), pixel))
}

#[derive(Serialize)]
pub struct Density {
    /// Of a square, in microns.
    side: f64,
    /// The column, row and figures per mm² of each square that has any.
    squares: Vec<(u32, u32, f64)>,
    highest: f64,
}

impl Density {
    pub fn of(record: &Record, figures: impl Iterator<Item = Point>) -> Self {
        let longest = (f64::from(record.width) * record.mpp.x).max(f64::from(record.height) * record.mpp.y);
        let side = SQUARE.min(longest / SQUARES_ACROSS[0]).max(longest / SQUARES_ACROSS[1]);
        let mut counts = std::collections::BTreeMap::new();
        for at in figures {
            let square = ((at.x * record.mpp.x / side) as u32, (at.y * record.mpp.y / side) as u32);
            *counts.entry(square).or_insert(0.) += 1e6 / (side * side);
        }
        Self {
            side,
            highest: counts.values().copied().fold(0., f64::max),
            squares: counts.into_iter().map(|((x, y), density)| (x, y, density)).collect(),
        }
    }
}

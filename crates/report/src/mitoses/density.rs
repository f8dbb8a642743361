//! Two maps of a slide: what was analysed, and how dense its figures are.

use anyhow::Result;
use serde::Serialize;
use whyslide_results::ImageInfo;
use whyslide_slide::{Picture, Point, RgbImage, RgbaImage, Slide, Tissue, TissueMask, encode_png};

use crate::page::{OVERVIEW_QUALITY, overview};

/// In microns. Sixteen such squares make about one hotspot window.
const SQUARE: f64 = 400.;
const SQUARES_ACROSS: [f64; 2] = [8., 80.];
const UNANALYSED: [u8; 3] = [130, 150, 140];

/// The two pictures of the whole slide that results keep: as it is, and with only the analysed tissue in colour.
pub fn overviews(slide: &Slide, tissue: &Tissue) -> Result<[Picture; 2]> {
    let plain = overview(slide)?;
    Ok([
        Picture::encode(&plain, OVERVIEW_QUALITY)?,
        Picture::encode(&analysed(&plain, slide, tissue), OVERVIEW_QUALITY)?,
    ])
}

/// The overview, with all that was not analysed turned a flat grey-green, which H&E never is.
fn analysed(overview: &RgbImage, slide: &Slide, tissue: &Tissue) -> RgbImage {
    let along = |pixel: u32, pixels: u32, full: u32| (f64::from(pixel) + 0.5) * f64::from(full) / f64::from(pixels);
    let (width, height) = (overview.width().div_ceil(2), overview.height().div_ceil(2));
    RgbImage::from_fn(width, height, |x, y| {
        let pixel = overview[(2 * x, 2 * y)];
        let at = Point { x: along(x, width, slide.size().0), y: along(y, height, slide.size().1) };
        if tissue.covers(at) { pixel } else { UNANALYSED.map(|base| base + pixel[1] / 5).into() }
    })
}

/// A pixel for each cell, clear where that was analysed.
pub fn unanalysed_png(mask: &TissueMask) -> Result<Vec<u8>> {
    let cells = mask.cells()?;
    let [red, green, blue] = UNANALYSED;
    let pixel = |x, y| [red, green, blue, (255 - cells[(x, y)][0]) / 3 * 2].into();
    encode_png(&RgbaImage::from_fn(cells.width(), cells.height(), pixel))
}

#[derive(Serialize)]
pub struct Density {
    /// The side of a square, in microns.
    side: f64,
    /// The column, row and figures per mm² of each square that has any.
    squares: Vec<(u32, u32, f64)>,
    highest: f64,
}

impl Density {
    pub fn of(image: &ImageInfo, figures: impl Iterator<Item = Point>) -> Self {
        let longest = (f64::from(image.width) * image.mpp.x).max(f64::from(image.height) * image.mpp.y);
        let side = SQUARE.min(longest / SQUARES_ACROSS[0]).max(longest / SQUARES_ACROSS[1]);
        let mut counts = std::collections::BTreeMap::new();
        for at in figures {
            let square = ((at.x * image.mpp.x / side) as u32, (at.y * image.mpp.y / side) as u32);
            *counts.entry(square).or_insert(0.) += 1e6 / (side * side);
        }
        Self {
            side,
            highest: counts.values().copied().fold(0., f64::max),
            squares: counts.into_iter().map(|((x, y), density)| (x, y, density)).collect(),
        }
    }
}

//! Two maps of a slide: what was analysed, and how dense its figures are.

use serde::Serialize;
use whyslide_slide::{Point, RgbImage, Slide, Tissue};

use crate::Findings;

/// In microns. Sixteen such squares make about one hotspot window.
const SQUARE: f64 = 400.;
const MOST_SQUARES_ACROSS: f64 = 80.;

/// The overview, with all that was not analysed turned a flat grey-green, which H&E never is.
pub(super) fn analysed(overview: &RgbImage, slide: &Slide, tissue: &Tissue) -> RgbImage {
    let along = |pixel: u32, pixels: u32, full: u32| (f64::from(pixel) + 0.5) * f64::from(full) / f64::from(pixels);
    let (width, height) = (overview.width().div_ceil(2), overview.height().div_ceil(2));
    RgbImage::from_fn(width, height, |x, y| {
        let (pixel, at) = (
            overview[(2 * x, 2 * y)],
            Point { x: along(x, width, slide.size().0), y: along(y, height, slide.size().1) },
        );
        if tissue.covers(at) { pixel } else { [130, 150, 140].map(|base| base + pixel[1] / 5).into() }
    })
}

#[derive(Serialize)]
pub(super) struct Density {
    /// Of a square, in microns.
    side: f64,
    /// The column, row and figures per mm² of each square that has any.
    squares: Vec<(u32, u32, f64)>,
    highest: f64,
}

impl Density {
    pub fn of(findings: &Findings) -> Self {
        let (record, mut counts) = (&findings.record, std::collections::BTreeMap::new());
        let side = SQUARE.max(
            (f64::from(record.width) * record.mpp.x).max(f64::from(record.height) * record.mpp.y) / MOST_SQUARES_ACROSS,
        );
        for figure in findings.accepted() {
            *counts
                .entry(((figure.at.x * record.mpp.x / side) as u32, (figure.at.y * record.mpp.y / side) as u32))
                .or_insert(0.) += 1e6 / (side * side);
        }
        Self {
            side,
            highest: counts.values().copied().fold(0., f64::max),
            squares: counts.into_iter().map(|((x, y), density)| (x, y, density)).collect(),
        }
    }
}

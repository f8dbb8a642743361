use std::{path::Path, sync::Arc};

use anyhow::{Result, ensure};
use image::RgbImage;
use serde::Serialize;

use crate::{GivenScale, Microns, Point, Scale, formats::Source, resample};

/// The grey level of whatever lies outside an image. Mirroring instead would turn an edge cell into an anaphase.
pub const GLASS: u8 = 255;

/// What a file says of itself.
#[derive(Debug, Serialize)]
pub struct Info {
    pub format: String,
    pub width: u32,
    pub height: u32,
    pub mpp: Option<f64>,
    /// Across and down, which may differ.
    pub scale: Option<Scale>,
    /// Where the scale came from.
    pub scale_source: Option<&'static str>,
    pub levels: usize,
    pub downsamples: Vec<f64>,
    /// Only the first is read.
    pub planes: usize,
    /// What QuPath's coordinates are less than these.
    pub offset: Point,
}

/// Reads headers only.
pub fn inspect(path: &Path, given: GivenScale) -> Result<Info> {
    let slide = Slide::open_unscaled(path, given)?;
    let (Source { format, levels, scale: stated, offset, .. }, (width, height)) = (&*slide.source, slide.size());
    let scale_source =
        slide.scale.map(|scale| stated.filter(|(stated, _)| *stated == scale).map_or("--mpp", |(_, field)| field));
    let downsamples = levels.iter().map(|level| level.downsample[0]).collect();
    Ok(Info {
        format: format.clone(),
        width,
        height,
        mpp: slide.scale.map(Scale::mpp),
        scale: slide.scale,
        scale_source,
        levels: levels.len(),
        downsamples,
        planes: slide.source.planes,
        offset: *offset,
    })
}

/// A rectangle to read, and the resolution to read it at.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The top left corner, in full-resolution pixels. It may lie outside the image.
    pub origin: Point,
    /// The side of one pixel of the result.
    pub pixel: Microns,
    /// In pixels of the result.
    pub width: u32,
    pub height: u32,
}

impl View {
    pub fn pixels(&self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}

/// An image or whole slide, and its scale.
#[derive(Clone)]
pub struct Slide {
    source: Arc<Source>,
    scale: Option<Scale>,
}

impl Slide {
    /// Errors give the cause; the caller names the file. Pixels are decoded, and found damaged, only when read.
    pub fn open(path: &Path, given: GivenScale) -> Result<Self> {
        let slide = Self::open_unscaled(path, given)?;
        ensure!(
            slide.scale.is_some(),
            "the scale is unknown: give it with --mpp, in µm per pixel (40× is about 0.25, 20× about 0.5)"
        );
        Ok(slide)
    }

    /// For work that needs no scale. Where there is none, a pixel stands in for a micron.
    pub fn open_unscaled(path: &Path, given: GivenScale) -> Result<Self> {
        let source = Source::open(path)?;
        Ok(Self { scale: given.reconcile(source.scale.map(|(scale, _)| scale), "the file")?, source: Arc::new(source) })
    }

    pub fn from_pixels(pixels: impl Into<Arc<RgbImage>>, scale: Scale) -> Self {
        Self { source: Arc::new(Source::in_memory(pixels.into())), scale: Some(scale) }
    }

    /// Bare glass, to stand for a slide whose size and scale are known but whose file is not at hand.
    pub fn blank(size: (u32, u32), scale: Scale) -> Self {
        Self { source: Arc::new(Source::blank(size)), scale: Some(scale) }
    }

    /// Width and height in full-resolution pixels.
    pub fn size(&self) -> (u32, u32) {
        (self.source.levels[0].width, self.source.levels[0].height)
    }

    /// Why a result for this file covers only part of it.
    pub fn warning(&self) -> Option<String> {
        let planes = self.source.planes;
        (planes > 1)
            .then(|| format!("the file has {planes} planes or pages of this size, and only the first was analysed"))
    }

    pub(crate) fn has_levels(&self) -> bool {
        self.source.levels.len() > 1
    }

    /// Where the scanned area starts. QuPath's coordinates are level 0's less this.
    pub fn offset(&self) -> Point {
        self.source.offset
    }

    pub fn scale(&self) -> Scale {
        self.scale.unwrap_or(Scale::square(1.))
    }

    pub fn known_scale(&self) -> Option<Scale> {
        self.scale
    }

    pub fn area_mm2(&self) -> f64 {
        self.scale().area_mm2(f64::from(self.size().0) * f64::from(self.size().1))
    }

    /// The nearest place in the image.
    pub fn nearest(&self, point: Point) -> Point {
        Point { x: point.x.clamp(0., self.size().0.into()), y: point.y.clamp(0., self.size().1.into()) }
    }

    /// The whole slide, to the nearest pixel of that size.
    pub fn whole(&self, pixel: Microns) -> View {
        let count = |pixels: u32, mpp: f64| ((f64::from(pixels) * mpp / pixel.0).round() as u32).max(1);
        let (width, height) = (count(self.size().0, self.scale().x), count(self.size().1, self.scale().y));
        View { origin: Point { x: 0., y: 0. }, pixel, width, height }
    }

    /// A square of `side` pixels of that size.
    pub fn around(&self, centre: Point, pixel: Microns, side: u32) -> View {
        let back = Microns(-pixel.0 * f64::from(side) / 2.);
        View { origin: self.scale().shifted(centre, back, back), pixel, width: side, height: side }
    }

    /// The same view, moved by whole pixels of its own and given another size.
    pub fn part(&self, view: View, (left, top): (u32, u32), (width, height): (u32, u32)) -> View {
        let [across, down] = [left, top].map(|pixels| Microns(f64::from(pixels) * view.pixel.0));
        View { origin: self.scale().shifted(view.origin, across, down), width, height, ..view }
    }

    /// A view's top left and bottom right corners.
    pub fn corners(&self, view: View) -> [Point; 2] {
        [view.origin, self.part(view, (view.width, view.height), (0, 0)).origin]
    }

    pub fn read(&self, view: View) -> Result<RgbImage> {
        let step = [view.pixel.0 / self.scale().x, view.pixel.0 / self.scale().y];
        let level = resample::level_for(&self.source, step, resample::FOR_ANALYSIS);
        resample::read(&self.source, level, [view.origin.x, view.origin.y], step, [view.width, view.height])
    }

    /// For a screen, from the nearest level. `step`, the side of a pixel of the result, is in full-resolution pixels.
    pub fn read_for_display(&self, origin: Point, step: [f64; 2], size: [u32; 2]) -> Result<RgbImage> {
        let level = resample::level_for(&self.source, step, resample::FOR_DISPLAY);
        resample::read(&self.source, level, [origin.x, origin.y], step, size)
    }
}

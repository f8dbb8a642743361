//! Reading an image in pixels, which needs no scale.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use image::RgbImage;
use serde::Serialize;

use crate::{GivenScale, Point, Scale, formats::Source, resample};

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
    /// Where the scanned area starts. Subtract it from a place in level 0 to get QuPath's coordinates.
    pub offset: Point,
}

/// Reads headers only.
pub fn inspect(path: &Path, given: GivenScale) -> Result<Info> {
    let slide = Pyramid::open(path, given)?;
    let (Source { format, levels, scale: stated, offset, .. }, (width, height)) = (&*slide.source, slide.size());
    let scale_source = slide
        .scale
        .map(|scale| stated.filter(|(stated, _)| *stated == scale).map_or("the given mpp", |(_, field)| field));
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

/// The pixels of an image or whole slide, at each resolution that its file has. Its scale may be unknown, so
/// nothing in microns can be asked of it: that takes a [`Slide`](crate::Slide).
#[derive(Clone)]
pub struct Pyramid {
    pub(crate) source: Arc<Source>,
    scale: Option<Scale>,
}

impl Pyramid {
    /// Errors give the cause; the caller names the file. Pixels are decoded, and found damaged, only when read.
    pub fn open(path: &Path, given: GivenScale) -> Result<Self> {
        let source = Source::open(path)?;
        Ok(Self { scale: given.reconcile(source.scale.map(|(scale, _)| scale), "the file")?, source: Arc::new(source) })
    }

    pub fn from_pixels(pixels: impl Into<Arc<RgbImage>>, scale: Option<Scale>) -> Self {
        Self { source: Arc::new(Source::in_memory(pixels.into())), scale }
    }

    /// Bare glass.
    pub fn blank(size: (u32, u32)) -> Self {
        Self { source: Arc::new(Source::blank(size)), scale: None }
    }

    /// Width and height in full-resolution pixels.
    pub fn size(&self) -> (u32, u32) {
        (self.source.levels[0].width, self.source.levels[0].height)
    }

    /// `None` if neither the file nor the user states one.
    pub fn scale(&self) -> Option<Scale> {
        self.scale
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

    /// Where the scanned area starts. Subtract it from a place in level 0 to get QuPath's coordinates.
    pub fn offset(&self) -> Point {
        self.source.offset
    }

    /// For a screen, from the nearest level. `step`, the side of a pixel of the result, is in full-resolution pixels.
    pub fn read_for_display(&self, origin: Point, step: [f64; 2], size: [u32; 2]) -> Result<RgbImage> {
        let level = resample::level_for(&self.source, step, resample::FOR_DISPLAY);
        resample::read(&self.source, level, [origin.x, origin.y], step, size)
    }
}

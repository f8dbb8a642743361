//! Reading an image in pixels, which needs no scale.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use image::RgbImage;
use serde::Serialize;

use crate::{
    GivenScale, Point, Scale, formats,
    resample::{self, Grid},
    source::{Scene, Source},
};

/// The source of a scale that the user gave.
pub const GIVEN_SCALE: &str = "mpp";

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
    /// The objective's nominal power. It is never taken as the scale.
    pub magnification: Option<f64>,
    pub levels: usize,
    pub downsamples: Vec<f64>,
    /// See [`Pyramid::scenes`].
    pub scenes: Vec<Scene>,
    /// The number of focal planes or time points. Only the first is read.
    pub planes: usize,
    /// Where the scanned area starts. Subtract it from a place in level 0 to get QuPath's coordinates.
    pub offset: Point,
}

/// Opens the file, which is quick since it leaves the pixels compressed.
pub fn inspect(path: &Path, given: GivenScale) -> Result<Info> {
    let pyramid = Pyramid::open(path, given)?;
    let source = &pyramid.source;
    let (width, height) = source.size();
    let field_of = |scale| source.scale.filter(|(stated, _)| *stated == scale).map_or(GIVEN_SCALE, |(_, field)| field);
    Ok(Info {
        format: source.format.clone(),
        width,
        height,
        mpp: pyramid.scale.map(Scale::mpp),
        scale: pyramid.scale,
        scale_source: pyramid.scale.map(field_of),
        magnification: source.magnification,
        levels: source.levels.len(),
        downsamples: source.levels.iter().map(|level| level.downsample[0]).collect(),
        scenes: source.scenes.clone(),
        planes: source.planes,
        offset: source.offset,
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
        let source = formats::open(path)?;
        if let (None, Some(magnification)) = (source.scale, source.magnification) {
            given.check_magnification(magnification)?;
        }
        let scale = given.reconcile(source.scale.map(|(scale, _)| scale), "the file")?;
        Ok(Self { source: Arc::new(source), scale })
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
        self.source.size()
    }

    /// `None` if neither the file nor the user states one.
    pub fn scale(&self) -> Option<Scale> {
        self.scale
    }

    /// Where each of the file's separate scans lies. Most files have one, which is the whole image. Several are laid
    /// side by side with glass between them, and the first keeps its own coordinates.
    pub fn scenes(&self) -> &[Scene] {
        &self.source.scenes
    }

    /// Why a result for this file covers only part of it.
    pub fn warning(&self) -> Option<String> {
        let Source { planes, left_out, .. } = *self.source;
        let mut parts = Vec::new();
        if planes > 1 {
            parts.push(format!("the file has {planes} planes or pages of this size, and only the first was analysed"));
        }
        if left_out > 0 {
            parts.push(format!("the file has {left_out} small unnamed image(s), taken for labels and not analysed"));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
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
        resample::read(&self.source, Grid { origin: [origin.x, origin.y], step, size }, resample::FOR_DISPLAY)
    }
}

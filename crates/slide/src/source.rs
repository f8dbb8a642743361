//! An open image file, whatever its format.

use std::sync::Arc;

use anyhow::Result;
use image::RgbImage;
use serde::Serialize;

use crate::units::{Point, Scale};

/// The grey level of whatever lies outside an image. Mirroring instead would turn an edge cell into an anaphase.
pub const GLASS: u8 = 255;

pub(crate) const DAMAGED: &str = "the image is damaged or cut short";

/// A scale, with the name of the field of the file that states it.
pub(crate) type StatedScale = (Scale, &'static str);

/// Where one of a file's separate scans lies on the slide, in full-resolution pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Scene {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// One resolution of a slide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub width: u32,
    pub height: u32,
    /// Full-resolution pixels per pixel of this level, across and down.
    pub downsample: [f64; 2],
}

impl Level {
    /// A level's size is rounded, so the plain ratio of sizes would drift from the whole factor that made it.
    pub fn of((width, height): (u32, u32), full: (u32, u32)) -> Self {
        let sides = [(full.0, width), (full.1, height)].map(|(full, own)| (f64::from(full), f64::from(own)));
        let ratio = (sides[0].0 + sides[1].0) / (sides[0].1 + sides[1].1);
        let fits = |factor: &f64| sides.iter().all(|(full, own)| (full / factor - own).abs() < 1.);
        let whole = [ratio.log2().round().exp2(), ratio.round()].into_iter().find(fits);
        Self { width, height, downsample: whole.map_or(sides.map(|(full, own)| full / own), |factor| [factor; 2]) }
    }
}

/// A rectangle of one level's RGB pixels, which start as glass. It may reach outside the level.
pub(crate) struct Excerpt {
    pub left: i64,
    pub top: i64,
    pub width: u32,
    pub height: u32,
    pub pixels: Vec<u8>,
}

impl Excerpt {
    pub fn new(left: i64, top: i64, width: u32, height: u32) -> Self {
        Self { left, top, width, height, pixels: vec![GLASS; width as usize * height as usize * 3] }
    }

    /// The corner and size of the overlap with another rectangle, if there is one.
    pub fn overlap(&self, (left, top): (i64, i64), size: (u32, u32)) -> Option<((i64, i64), (u32, u32))> {
        let corner = (left.max(self.left), top.max(self.top));
        let width = (left + i64::from(size.0)).min(self.left + i64::from(self.width)) - corner.0;
        let height = (top + i64::from(size.1)).min(self.top + i64::from(self.height)) - corner.1;
        (width > 0 && height > 0).then_some((corner, (width as u32, height as u32)))
    }

    /// Copies the overlap with a block of `size` at `corner`, whose rows are `stride` pixels apart.
    pub fn copy(&mut self, block: &[u8], stride: usize, corner: (i64, i64), size: (u32, u32)) {
        let Some(((left, top), (width, height))) = self.overlap(corner, size) else { return };
        let length = width as usize * 3;
        for y in top..top + i64::from(height) {
            let from = ((y - corner.1) as usize * stride + (left - corner.0) as usize) * 3;
            let to = ((y - self.top) as usize * self.width as usize + (left - self.left) as usize) * 3;
            self.pixels[to..][..length].copy_from_slice(&block[from..][..length]);
        }
    }
}

pub(crate) trait Reader: Send + Sync {
    /// Leaves as glass whatever the file has no pixels for.
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()>;
}

impl Reader for Arc<RgbImage> {
    fn read(&self, _: usize, excerpt: &mut Excerpt) -> Result<()> {
        excerpt.copy(self, self.width() as usize, (0, 0), self.dimensions());
        Ok(())
    }
}

pub(crate) struct Source {
    pub format: String,
    /// Finest first.
    pub levels: Vec<Level>,
    pub scale: Option<StatedScale>,
    /// The objective's nominal power, such as 40.
    pub magnification: Option<f64>,
    /// Where the scanned area starts, for formats whose level 0 covers the whole glass.
    pub offset: Point,
    /// How many focal planes or time points the file has. Only the first is read.
    pub planes: usize,
    pub scenes: Vec<Scene>,
    /// How many small images were taken for a label or an overview, although the file does not call them that.
    pub left_out: usize,
    pub reader: Box<dyn Reader>,
}

impl Source {
    /// `levels` must not be empty.
    pub fn new(format: &str, levels: Vec<Level>, scale: Option<StatedScale>, reader: impl Reader + 'static) -> Self {
        Self {
            format: format.into(),
            scenes: vec![Scene { x: 0, y: 0, width: levels[0].width, height: levels[0].height }],
            levels,
            scale: scale.filter(|(scale, _)| scale.is_plausible()),
            magnification: None,
            offset: Point { x: 0., y: 0. },
            planes: 1,
            left_out: 0,
            reader: Box::new(reader),
        }
    }

    pub fn in_memory(pixels: Arc<RgbImage>) -> Self {
        Self::new("pixels", vec![Level::of(pixels.dimensions(), pixels.dimensions())], None, pixels)
    }

    pub fn blank(size: (u32, u32)) -> Self {
        Self::new("glass", vec![Level::of(size, size)], None, Arc::new(RgbImage::default()))
    }

    pub fn size(&self) -> (u32, u32) {
        (self.levels[0].width, self.levels[0].height)
    }
}

/// A colour of this opacity, laid on glass. A premultiplied colour is already scaled by its opacity.
pub(crate) fn on_glass(colour: [u8; 3], alpha: u8, is_premultiplied: bool) -> [u8; 3] {
    let weight = if is_premultiplied { 255 } else { u32::from(alpha) };
    let behind = u32::from(GLASS) * u32::from(255 - alpha);
    colour.map(|value| ((u32::from(value) * weight + behind + 127) / 255).min(255) as u8)
}

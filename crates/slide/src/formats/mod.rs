//! The file formats, each behind one small interface.
//!
//! No reader applies a colour profile: OpenSlide does not, and the models learnt from pixels as scanners store them.
//! No reader exposes a label or macro image, which can hold a patient's name.

pub(crate) mod flat;
mod jpeg;
mod jpeg2000;
mod openslide;
mod tiff;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use image::ImageFormat;

use crate::{GLASS, Point, Scale, extensions, folder::ensure_not_folder};

const DAMAGED: &str = "the image is damaged or cut short";
/// A 75 × 50 mm slide at 0.25 µm/px has 6 × 10¹⁰ pixels.
const MOST_PIXELS: u64 = 1 << 36;
const MOST_SIDE: u32 = 1 << 20;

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
    fn of((width, height): (u32, u32), full: (u32, u32)) -> Self {
        let ratios = [(full.0, width), (full.1, height)].map(|(full, own)| (f64::from(full), f64::from(own)));
        let ratio = (ratios[0].0 + ratios[1].0) / (ratios[0].1 + ratios[1].1);
        let explains = |factor: &f64| ratios.iter().all(|(full, own)| (full / factor - own).abs() < 1.);
        let whole = [ratio.log2().round().exp2(), ratio.round()].into_iter().find(explains);
        Self { width, height, downsample: whole.map_or(ratios.map(|(full, own)| full / own), |factor| [factor; 2]) }
    }
}

/// RGB pixels of one level, which start as glass. The rectangle may reach outside the level.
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

    /// Copies the overlap from a block of `size` at (`left`, `top`), whose rows are `stride` pixels apart.
    fn copy(&mut self, block: &[u8], stride: usize, (left, top): (i64, i64), size: (u32, u32)) {
        let (first, end) = (left.max(self.left), (left + i64::from(size.0)).min(self.left + i64::from(self.width)));
        for y in (top.max(self.top)..(top + i64::from(size.1)).min(self.top + i64::from(self.height)))
            .filter(|_| first < end)
        {
            let source =
                &block[((y - top) as usize * stride + (first - left) as usize) * 3..][..(end - first) as usize * 3];
            let start = ((y - self.top) as usize * self.width as usize + (first - self.left) as usize) * 3;
            self.pixels[start..][..source.len()].copy_from_slice(source);
        }
    }
}

pub(crate) trait Reader: Send + Sync {
    /// Leaves as glass whatever the file has no pixels for.
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()>;
}

/// An open file.
pub(crate) struct Source {
    pub format: String,
    /// Finest first.
    pub levels: Vec<Level>,
    /// With the name of the field that states it.
    pub scale: Option<(Scale, &'static str)>,
    /// Where the scanned area starts, for formats whose level 0 covers the whole glass.
    pub offset: Point,
    /// How many images of the full size the file has, as a stack of focal planes does. Only the first is read.
    pub planes: usize,
    pub reader: Box<dyn Reader>,
}

impl Source {
    fn new(
        format: &str,
        levels: Vec<Level>,
        scale: Option<(Scale, &'static str)>,
        reader: impl Reader + 'static,
    ) -> Self {
        let scale = scale.filter(|(scale, _)| scale.is_plausible());
        Self {
            format: format.into(),
            levels,
            scale,
            offset: Point { x: 0., y: 0. },
            planes: 1,
            reader: Box::new(reader),
        }
    }

    pub fn in_memory(pixels: std::sync::Arc<image::RgbImage>) -> Self {
        Self::new("pixels", vec![Level::of(pixels.dimensions(), pixels.dimensions())], None, pixels)
    }

    pub fn blank(size: (u32, u32)) -> Self {
        Self::new("glass", vec![Level::of(size, size)], None, std::sync::Arc::new(image::RgbImage::default()))
    }

    /// Reads headers only.
    pub fn open(path: &Path) -> Result<Self> {
        ensure_not_folder(path)?;
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(132).read_to_end(&mut start)).context("cannot read the file")?;
        ensure!(!start.is_empty(), "the file is empty");
        if let Some(refusal) = extensions::refusal(path) {
            bail!(refusal);
        }

        let source = match image::guess_format(&start) {
            _ if extensions::has_extension(path, &extensions::OPENSLIDE) || start.get(128..) == Some(b"DICM") => {
                openslide::open(path)?
            }
            _ if [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"].iter().any(|magic| start.starts_with(*magic)) => {
                tiff::open(path)?
            }
            Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png)) => flat::open(path, format, None)?,
            _ => bail!("the file is not a JPEG, PNG, TIFF or slide (one that is cut short may look so too)"),
        };
        let Level { width, height, .. } = source.levels[0];
        ensure!(width.min(height) > 0, "the image has no pixels");
        ensure!(
            width.max(height) <= MOST_SIDE && u64::from(width) * u64::from(height) <= MOST_PIXELS,
            "at {width} × {height} px, the slide is past the limit of {MOST_SIDE} px a side and {MOST_PIXELS} pixels"
        );
        Ok(source)
    }
}

impl Reader for std::sync::Arc<image::RgbImage> {
    fn read(&self, _: usize, excerpt: &mut Excerpt) -> Result<()> {
        excerpt.copy(self, self.width() as usize, (0, 0), self.dimensions());
        Ok(())
    }
}

/// A colour of this opacity, laid on glass. `premultiplied` colours are already scaled by it.
fn on_glass(colour: [u8; 3], alpha: u8, premultiplied: bool) -> [u8; 3] {
    let (own, behind) = (if premultiplied { 255 } else { u32::from(alpha) }, u32::from(GLASS) * u32::from(255 - alpha));
    colour.map(|value| ((u32::from(value) * own + behind + 127) / 255).min(255) as u8)
}

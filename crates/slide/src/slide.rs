use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use fast_image_resize::{
    FilterType, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedImage, TypedImageRef},
    pixels::U8x3,
};
use image::RgbImage;
use serde::Serialize;

use crate::{GivenScale, Microns, Point, Scale, flat::FlatFile};

/// The grey level of whatever lies outside an image. Mirroring instead would turn an edge cell into an anaphase.
pub const GLASS: u8 = 255;

/// What a file says of itself.
#[derive(Debug, Serialize)]
pub struct Info {
    pub width: u32,
    pub height: u32,
    pub mpp: Option<f64>,
    pub levels: usize,
}

pub fn inspect(path: &Path, given: GivenScale) -> Result<Info> {
    let file = FlatFile::open(path)?;
    let (width, height) = file.size()?;
    Ok(Info { width, height, mpp: given.reconcile(file.scale(), "the file")?.map(Scale::mpp), levels: 1 })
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

/// An image, and its scale.
#[derive(Clone)]
pub struct Slide {
    pixels: Arc<RgbImage>,
    scale: Option<Scale>,
}

impl Slide {
    /// Errors give the cause; the caller names the file.
    pub fn open(path: &Path, given: GivenScale) -> Result<Self> {
        let file = FlatFile::open(path)?;
        let scale = (given.reconcile(file.scale(), "the file")?)
            .context("the scale is unknown: give it with --mpp, in µm per pixel (40× is about 0.25, 20× about 0.5)")?;
        Ok(Self::from_pixels(file.decode()?, scale))
    }

    /// For work that needs no scale. Where there is none, a pixel stands in for a micron.
    pub fn open_unscaled(path: &Path, given: GivenScale) -> Result<Self> {
        let file = FlatFile::open(path)?;
        Ok(Self { scale: given.reconcile(file.scale(), "the file")?, pixels: Arc::new(file.decode()?) })
    }

    pub fn from_pixels(pixels: impl Into<Arc<RgbImage>>, scale: Scale) -> Self {
        Self { pixels: pixels.into(), scale: Some(scale) }
    }

    /// Width and height in full-resolution pixels.
    pub fn size(&self) -> (u32, u32) {
        self.pixels.dimensions()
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

    pub fn contains(&self, point: Point) -> bool {
        (0.0..=f64::from(self.size().0)).contains(&point.x) && (0.0..=f64::from(self.size().1)).contains(&point.y)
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

    pub fn read(&self, view: View) -> Result<RgbImage> {
        let (step_x, step_y) = (view.pixel.0 / self.scale().x, view.pixel.0 / self.scale().y);
        let (width, height) = (f64::from(view.width) * step_x, f64::from(view.height) * step_y);
        let filter = if step_x.min(step_y) >= 1. { FilterType::Hamming } else { FilterType::CatmullRom };
        // The filter sees past the view's edge, so that a pixel is the same in whichever view it is read.
        let reach = step_x.max(step_y).max(2.).ceil() + 1.;
        let (left, top) = (view.origin.x.floor() - reach, view.origin.y.floor() - reach);
        let [columns, rows] = [width, height].map(|length| (length.ceil() + 2. * reach + 1.) as u32);
        let source = self.excerpt(left as i64, top as i64, columns, rows);

        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        let options = options.crop(view.origin.x - left, view.origin.y - top, width, height);
        let mut result = RgbImage::new(view.width, view.height);
        Resizer::new().resize_typed(
            &TypedImageRef::<U8x3>::from_buffer(columns, rows, &source)?,
            &mut TypedImage::from_buffer(view.width, view.height, &mut result)?,
            &options,
        )?;
        Ok(result)
    }

    fn excerpt(&self, left: i64, top: i64, columns: u32, rows: u32) -> Vec<u8> {
        let (width, height) = (i64::from(self.size().0), i64::from(self.size().1));
        let mut excerpt = vec![GLASS; columns as usize * rows as usize * 3];
        let (first, end) = (left.max(0), (left + i64::from(columns)).min(width));
        for (y, row) in (top..).zip(excerpt.chunks_exact_mut(columns as usize * 3)) {
            if (0..height).contains(&y) && first < end {
                let inside = &self.pixels.as_raw()[(y * width + first) as usize * 3..(y * width + end) as usize * 3];
                row[(first - left) as usize * 3..][..inside.len()].copy_from_slice(inside);
            }
        }
        excerpt
    }
}

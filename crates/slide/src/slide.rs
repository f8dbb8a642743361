//! Reading an image in microns.

use std::{ops::Deref, path::Path, sync::Arc};

use anyhow::Result;
use image::RgbImage;
use whyslide_job::{Setting, SettingError};

use crate::{
    GivenScale, Microns, Point, Pyramid, Scale,
    resample::{self, Grid},
};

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

/// An image or whole slide whose scale is known. It has the methods of its [`Pyramid`] too.
#[derive(Clone)]
pub struct Slide {
    pyramid: Pyramid,
    scale: Scale,
}

impl Deref for Slide {
    type Target = Pyramid;

    fn deref(&self) -> &Pyramid {
        &self.pyramid
    }
}

impl Pyramid {
    /// Fails if the scale is unknown.
    pub fn scaled(&self) -> Result<Slide> {
        let message = "the scale is unknown (40× is about 0.25 µm per pixel, 20× about 0.5): give it";
        let scale = self.scale().ok_or_else(|| SettingError::new(message, [Setting::Mpp]))?;
        Ok(self.with_scale(scale))
    }

    /// The same pixels at this scale, whatever the file states.
    pub fn with_scale(&self, scale: Scale) -> Slide {
        Slide { pyramid: self.clone(), scale }
    }
}

impl Slide {
    /// As [`Pyramid::open`], and fails if the scale is unknown.
    pub fn open(path: &Path, given: GivenScale) -> Result<Self> {
        Pyramid::open(path, given)?.scaled()
    }

    pub fn from_pixels(pixels: impl Into<Arc<RgbImage>>, scale: Scale) -> Self {
        Pyramid::from_pixels(pixels, Some(scale)).with_scale(scale)
    }

    /// Bare glass, to stand for a slide whose size and scale are known but whose file is not available.
    pub fn blank(size: (u32, u32), scale: Scale) -> Self {
        Pyramid::blank(size).with_scale(scale)
    }

    pub fn scale(&self) -> Scale {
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
        let width = count(self.size().0, self.scale().x);
        let height = count(self.size().1, self.scale().y);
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
        let grid = Grid { origin: [view.origin.x, view.origin.y], step, size: [view.width, view.height] };
        resample::read(&self.source, grid, resample::FOR_ANALYSIS)
    }
}

//! Pastes pieces of images together in optical density.

use std::ops::Range;

use rand::{Rng, RngExt};
use whyslide_slide::RgbImage;

use super::{
    optics,
    stain::{DENSITY, MeanDensity, Restain},
};

/// The width in microns over which a pasted piece fades in.
const FEATHER: f32 = 1.5;

/// The optical densities of green, teal, blue, yellow and black ink, and of melanin or haemosiderin.
const INKS: [[f32; 3]; 6] =
    [[1.3, 0.45, 0.9], [1.4, 0.55, 0.55], [1.5, 0.8, 0.25], [0.2, 0.35, 1.4], [1.3, 1.3, 1.35], [0.55, 0.85, 1.3]];

/// An image laid on a canvas, turned, perhaps flipped, and a little resized. Places are in microns.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    image: &'a RgbImage,
    mpp: f32,
    /// A place in the image, and where on the canvas it lies.
    pin: ([f32; 2], [f32; 2]),
    /// Takes a step on the canvas to a step in the image.
    turn: [[f32; 2]; 2],
}

impl<'a> Piece<'a> {
    pub fn random(image: &'a RgbImage, mpp: f32, in_image: [f32; 2], on_canvas: [f32; 2], rng: &mut impl Rng) -> Self {
        let (sin, cos) = rng.random_range(0.0..std::f32::consts::TAU).sin_cos();
        // Cells are enlarged more often than shrunk, since those of the training data are seldom very large.
        let zoom = rng.random_range(-0.26..0.18f32).exp();
        let across = zoom * rng.random_range(0.94..1.06) * if rng.random() { 1. } else { -1. };
        Self { image, mpp, pin: (in_image, on_canvas), turn: [[cos * across, -sin * zoom], [sin * across, cos * zoom]] }
    }

    fn in_image(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let (x, y) = (x - self.pin.1[0], y - self.pin.1[1]);
        [0, 1].map(|axis| self.pin.0[axis] + self.turn[axis][0] * x + self.turn[axis][1] * y)
    }

    /// Where a place in the image lies on the canvas.
    pub fn on_canvas(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [[a, b], [c, d]] = self.turn;
        let (x, y) = (x - self.pin.0[0], y - self.pin.0[1]);
        let determinant = a * d - b * c;
        [self.pin.1[0] + (d * x - b * y) / determinant, self.pin.1[1] + (a * y - c * x) / determinant]
    }

    /// How far inside the stencil a place on the canvas is; negative outside.
    pub fn depth(&self, stencil: &Stencil, place: [f32; 2]) -> f32 {
        let [x, y] = self.in_image(place);
        let [left, top, right, bottom] = stencil.bounds;
        let from_centre = ((place[0] - stencil.centre[0]).powi(2) + (place[1] - stencil.centre[1]).powi(2)).sqrt();
        (stencil.radius - from_centre).min(x - left).min(right - x).min(y - top).min(bottom - y)
    }

    fn density(&self, place: [f32; 2], table: &[f32; 256]) -> [f32; 3] {
        let (width, height) = (self.image.width() as usize, self.image.height() as usize);
        let [x, y] = self.in_image(place).map(|microns| (microns / self.mpp - 0.5).max(0.));
        let (left, top) = ((x as usize).min(width - 1), (y as usize).min(height - 1));
        let (right, bottom) = ((left + 1).min(width - 1), (top + 1).min(height - 1));
        let (across, down) = (x - left as f32, y - top as f32);
        let pixels = self.image.as_raw().as_chunks::<3>().0;
        let [a, b, c, d] =
            [(left, top), (right, top), (left, bottom), (right, bottom)].map(|(x, y)| pixels[y * width + x]);
        std::array::from_fn(|channel| {
            let mix = |from: [u8; 3], to: [u8; 3]| {
                table[usize::from(from[channel])] * (1. - across) + table[usize::from(to[channel])] * across
            };
            mix(a, b) * (1. - down) + mix(c, d) * down
        })
    }
}

/// The part of a piece that shows: a disc on the canvas, cut by a rectangle in the image.
#[derive(Clone, Copy)]
pub struct Stencil {
    pub centre: [f32; 2],
    /// Infinite for a piece that shows whole, with a hard edge as a real image has.
    pub radius: f32,
    /// Left, top, right and bottom.
    pub bounds: [f32; 4],
}

/// A square of optical densities, which starts as glass.
pub struct Canvas {
    side: usize,
    mpp: f32,
    density: Vec<[f32; 3]>,
}

impl Canvas {
    pub fn new(side: usize, mpp: f32) -> Self {
        Self { side, mpp, density: vec![[0.; 3]; side * side] }
    }

    /// Pastes the piece, with each channel's density multiplied by `gain`.
    pub fn paste(&mut self, piece: &Piece, stencil: &Stencil, gain: [f32; 3]) {
        let table = &*DENSITY;
        let feather = if stencil.radius.is_finite() { FEATHER } else { self.mpp / 4. };
        let [columns, rows] = stencil.centre.map(|centre| {
            ((centre - stencil.radius) / self.mpp) as usize
                ..self.side.min(((centre + stencil.radius) / self.mpp + 1.) as usize)
        });
        for (y, x) in rows.flat_map(|y| columns.clone().map(move |x| (y, x))) {
            let place = [x, y].map(|index| (index as f32 + 0.5) * self.mpp);
            let opacity = (piece.depth(stencil, place) / feather).min(1.);
            if opacity > 0. {
                let pasted = piece.density(place, table);
                let pixel = &mut self.density[y * self.side + x];
                *pixel = std::array::from_fn(|c| pixel[c] + opacity * (pasted[c] * gain[c] - pixel[c]));
            }
        }
    }

    /// Scatters granules of marking ink or pigment over the middle, since no labelled image has any.
    /// How far they scatter, in microns, is drawn from `spread`.
    pub fn speckle(&mut self, spread: Range<f32>, rng: &mut impl Rng) {
        let colour = INKS[rng.random_range(0..INKS.len())];
        let strength = rng.random_range(0.7..2.2);
        let middle = self.side as f32 * self.mpp / 2.;
        let spread = rng.random_range(spread);
        let grain = rng.random_range(0.4..1.2);
        let granules: Vec<([f32; 2], f32)> = (0..rng.random_range(6..36))
            .map(|_| {
                (
                    [(); 2].map(|()| middle + spread * (rng.random::<f32>() - rng.random::<f32>()) * 1.5),
                    grain * rng.random_range(0.5..1.5),
                )
            })
            .collect();
        for (index, pixel) in self.density.iter_mut().enumerate() {
            let [x, y] = [index % self.side, index / self.side].map(|along| (along as f32 + 0.5) * self.mpp);
            let cover = |([across, down], radius): &([f32; 2], f32)| {
                (1.5 - ((x - across).powi(2) + (y - down).powi(2)) / (radius * radius)).max(0.)
            };
            let cover = granules.iter().map(cover).sum::<f32>().min(1.);
            *pixel = std::array::from_fn(|c| pixel[c] + cover * (strength * colour[c] - pixel[c]));
        }
    }

    /// Writes 8-bit RGB as if another laboratory, whose slides have the mean density `style`, had stained and scanned it.
    pub fn develop(self, own: MeanDensity, style: MeanDensity, at_20x: bool, rng: &mut impl Rng, pixels: &mut [u8]) {
        let restain = Restain::random(own, style, rng);
        let light = self.density.iter().flat_map(|&density| restain.light(density)).collect();
        optics::scan(light, self.side, self.mpp, at_20x, rng, pixels);
    }
}

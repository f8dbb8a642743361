//! Turns and small changes of stain, for square patches.

use rand::{Rng, RngExt};
use whyslide_slide::RgbImage;

use super::stain::scaled_levels;

/// One of the eight turns and flips of a square, as a map from a pixel of the result to one of the source.
pub fn turn(view: usize, side: usize, (x, y): (usize, usize)) -> (usize, usize) {
    let last = side - 1;
    let x = if view % 8 < 4 { x } else { last - x };
    [(x, y), (y, last - x), (last - x, last - y), (last - y, x)][view % 4]
}

/// A small change of staining, for tasks in which colour itself is evidence.
pub struct StainJitter([[u8; 256]; 3]);

impl StainJitter {
    pub fn random(amount: f32, rng: &mut impl Rng) -> Self {
        let strength = (amount * rng.random_range(-1.0..1.)).exp();
        Self([(); 3].map(|()| scaled_levels(strength * (amount * rng.random_range(-0.4..0.4)).exp())))
    }

    /// Appends the square at (`left`, `top`), restained and turned.
    pub fn cut(&self, image: &RgbImage, (left, top): (usize, usize), side: usize, view: usize, pixels: &mut Vec<u8>) {
        let source = image.as_raw().as_chunks::<3>().0;
        let width = image.width() as usize;
        for (x, y) in (0..side).flat_map(|y| (0..side).map(move |x| turn(view, side, (x, y)))) {
            let pixel = source[(top + y) * width + left + x];
            pixels.extend([0, 1, 2].map(|channel| self.0[channel][usize::from(pixel[channel])]));
        }
    }
}

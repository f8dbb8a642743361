//! Colour changes, made in optical density, where stains add up.

use std::sync::LazyLock;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use whyslide_slide::RgbImage;

/// Added to every level, so that black has a finite density and its noise is not magnified.
const OFFSET: f32 = 8.;
pub(super) static DENSITY: LazyLock<[f32; 256]> =
    LazyLock::new(|| std::array::from_fn(|level| ((255. + OFFSET) / (level as f32 + OFFSET)).ln()));

const STEPS_PER_DENSITY: f32 = 1024.;
/// The level of each density, to an eighth of a level and as far as black.
static LIGHT: LazyLock<[f32; 4096]> =
    LazyLock::new(|| std::array::from_fn(|step| (255. + OFFSET) * (-(step as f32 / STEPS_PER_DENSITY)).exp() - OFFSET));

fn light(density: f32) -> f32 {
    LIGHT[((density * STEPS_PER_DENSITY + 0.5) as usize).min(LIGHT.len() - 1)]
}

/// What each level becomes when its density is multiplied.
pub(super) fn scaled_levels(gain: f32) -> [u8; 256] {
    DENSITY.map(|density| (light(density * gain) + 0.5) as u8)
}

/// Rows: the densities of haematoxylin, eosin and a third stain (Ruifrok and Johnston), and that matrix's inverse.
const STAINS: [[f32; 3]; 3] = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]];
const UNMIX: [[f32; 3]; 3] = [[1.878, -1.0077, -0.5561], [-0.0659, 1.1347, -0.1355], [-0.6019, -0.4804, 1.5736]];

/// The mean optical density of an image's tissue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeanDensity([f32; 3]);

impl MeanDensity {
    pub fn of(image: &RgbImage) -> Self {
        // Starting from one typical pixel gives bare glass a mean too.
        let mut sum = [0.3, 0.6, 0.3];
        let mut count = 1.;
        for pixel in image.pixels().step_by((image.len() / 12_000).max(1)).filter(|pixel| pixel[1] < 215) {
            sum = std::array::from_fn(|channel| sum[channel] + DENSITY[usize::from(pixel[channel])]);
            count += 1.;
        }
        Self(sum.map(|sum| (sum / count).max(0.05)))
    }

    pub fn is_valid(self) -> bool {
        self.0.iter().all(|density| (0.01..=4.).contains(density))
    }

    /// Restains an image from this mean to `other`.
    pub fn restain(self, image: &mut RgbImage, other: Self) {
        let levels = self.gain_towards(other, 1.).map(scaled_levels);
        image
            .pixels_mut()
            .for_each(|pixel| pixel.0 = [0, 1, 2].map(|channel| levels[channel][usize::from(pixel[channel])]));
    }

    /// The gain that takes this mean towards `other`; all the way when `strength` is 1.
    pub fn gain_towards(self, other: Self, strength: f32) -> [f32; 3] {
        std::array::from_fn(|channel| (other.0[channel] / self.0[channel]).powf(strength).clamp(0.4, 2.5))
    }
}

/// Gives each channel of a crop the mean optical density of typical H&E, and halfway its contrast.
///
/// A dim lamp or a colour cast only adds to the density, so neither shows afterwards. Contrast is not levelled in full,
/// since faint stroma would then look like chromatin.
pub fn standardise(pixels: &mut [u8]) {
    const MEAN: [f32; 3] = [0.42, 0.92, 0.44];
    const DEVIATION: [f32; 3] = [0.33, 0.47, 0.23];
    let pixels = pixels.as_chunks_mut::<3>().0;
    let mut histograms = [[0u32; 256]; 3];
    for pixel in pixels.iter() {
        (0..3).for_each(|channel| histograms[channel][usize::from(pixel[channel])] += 1);
    }
    let levels = [0, 1, 2].map(|channel| {
        let mean_of = |value: &dyn Fn(f32) -> f32| {
            let terms = DENSITY.iter().zip(histograms[channel]).map(|(&density, count)| value(density) * count as f32);
            terms.sum::<f32>() / pixels.len() as f32
        };
        let mean = mean_of(&|density| density);
        let deviation = mean_of(&|density| (density - mean).powi(2)).sqrt();
        let gain = (DEVIATION[channel] / deviation).sqrt().clamp(0.6, 1.8);
        DENSITY.map(|density| (light(MEAN[channel] + (density - mean) * gain) + 0.5) as u8)
    });
    for pixel in pixels {
        *pixel = [0, 1, 2].map(|channel| levels[channel][usize::from(pixel[channel])]);
    }
}

/// An affine map of densities.
pub(super) struct Restain {
    matrix: [[f32; 3]; 3],
    offset: [f32; 3],
}

impl Restain {
    pub fn random(own: MeanDensity, style: MeanDensity, rng: &mut impl Rng) -> Self {
        let borrowed = if rng.random_bool(0.7) { rng.random_range(0.4..1.) } else { 0. };
        let gain = own.gain_towards(style, borrowed);
        let strength = rng.random_range(-0.2..0.2f32).exp();
        let amounts: [f32; 3] = std::array::from_fn(|_| rng.random_range(0.8..1.2));
        let contrast = rng.random_range(0.8..1.2);
        let mixing: [[f32; 3]; 3] = std::array::from_fn(|from| {
            std::array::from_fn(|to| {
                let remixed: f32 = (0..3).map(|stain| UNMIX[from][stain] * amounts[stain] * STAINS[stain][to]).sum();
                (remixed + rng.random_range(-0.03..0.03)) * gain[to] * strength
            })
        });
        // Contrast turns about the tissue's own mean.
        let offset = std::array::from_fn(|to| {
            (1. - contrast) * (0..3).map(|from| own.0[from] * mixing[from][to]).sum::<f32>()
                + rng.random_range(-0.03..0.03)
        });
        Self { matrix: mixing.map(|row| row.map(|entry| entry * contrast)), offset }
    }

    /// Red, green and blue, from 0 to 255.
    pub fn light(&self, density: [f32; 3]) -> [f32; 3] {
        std::array::from_fn(|to| {
            let density = self.offset[to] + (0..3).map(|from| density[from] * self.matrix[from][to]).sum::<f32>();
            light(density)
        })
    }
}

//! The augmentations of the prototype paper, at its rates.

use image::imageops::interpolate_bilinear;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use whyslide_slide::{GLASS, RgbImage};

use super::Stains;

/// The paper gives no rate for this one.
const RESTAINED: f64 = 0.5;

/// What is done to one tile.
#[derive(Clone, Copy, Debug)]
pub struct Augmentation {
    /// Across and down.
    flips: [bool; 2],
    /// In radians.
    turn: Option<f32>,
    restains: bool,
    /// The shift of brightness as a share of white, and the factor of contrast.
    light: Option<[f32; 2]>,
    /// The variance, in squared 8-bit levels.
    noise: Option<f32>,
    saturation: Option<f32>,
}

impl Augmentation {
    pub fn draw(rng: &mut impl Rng) -> Self {
        Self {
            flips: [rng.random_bool(0.5), rng.random_bool(0.5)],
            turn: rng.random_bool(0.5).then(|| rng.random_range(-45f32..=45.).to_radians()),
            restains: rng.random_bool(RESTAINED),
            light: rng.random_bool(0.2).then(|| [rng.random_range(-0.2..=0.2), rng.random_range(0.8..=1.2)]),
            noise: rng.random_bool(0.3).then(|| rng.random_range(10.0..=50.)),
            saturation: rng.random_bool(0.2).then(|| rng.random_range(0.8..=1.2)),
        }
    }

    /// Where a place in a square tile of that side ends up.
    pub fn moved(&self, place: [f32; 2], side: f32) -> [f32; 2] {
        turned(self.flipped(place, side), self.turn.unwrap_or(0.).sin_cos(), side)
    }

    fn flipped(&self, place: [f32; 2], side: f32) -> [f32; 2] {
        [0, 1].map(|axis| if self.flips[axis] { side - place[axis] } else { place[axis] })
    }

    /// The corners that turning leaves empty become glass: mirrored tissue would hold unmarked mitoses.
    pub fn apply(&self, mut tile: RgbImage, stains: &Stains, rng: &mut impl Rng) -> RgbImage {
        if self.restains {
            stains.restain(&mut tile, rng);
        }
        let side = tile.width() as f32;
        let back = (-self.turn.unwrap_or(0.)).sin_cos();
        RgbImage::from_fn(tile.width(), tile.height(), |x, y| {
            let [x, y] = self.flipped(turned([x as f32 + 0.5, y as f32 + 0.5], back, side), side);
            let pixel = interpolate_bilinear(&tile, x - 0.5, y - 0.5).map_or([GLASS; 3], |pixel| pixel.0);
            self.lit(pixel.map(f32::from), rng).map(|level| level.round() as u8).into()
        })
    }

    fn lit(&self, mut colour: [f32; 3], rng: &mut impl Rng) -> [f32; 3] {
        if let Some([brightness, contrast]) = self.light {
            colour = colour.map(|level| (level * contrast + 255. * brightness).clamp(0., 255.));
        }
        if let Some(variance) = self.noise {
            colour = colour.map(|level| level + variance.sqrt() * rng.sample::<f32, _>(StandardNormal));
        }
        let value = colour.into_iter().fold(0., f32::max);
        // With hue and value kept, each level's distance from the brightest is proportional to the saturation.
        self.saturation.map_or(colour, |factor| colour.map(|level| value - (value - level) * factor))
    }
}

fn turned(place: [f32; 2], (sine, cosine): (f32, f32), side: f32) -> [f32; 2] {
    let [x, y] = place.map(|at| at - side / 2.);
    [x * cosine - y * sine, x * sine + y * cosine].map(|at| at + side / 2.)
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn each_augmentation_comes_at_the_papers_rate() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let drawn: Vec<_> = (0..10_000).map(|_| Augmentation::draw(rng)).collect();
        let made = |one: &Augmentation| {
            [
                one.flips[0],
                one.flips[1],
                one.turn.is_some(),
                one.light.is_some(),
                one.noise.is_some(),
                one.saturation.is_some(),
            ]
        };
        for (index, percent) in [50, 50, 50, 20, 30, 20].into_iter().enumerate() {
            assert!(drawn.iter().filter(|one| made(one)[index]).count().abs_diff(100 * percent) < 150, "{index}");
        }
    }

    #[test]
    fn a_mark_stays_on_its_cell() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let is_cell = |x: u32, y: u32| (14..17).contains(&x) && (24..27).contains(&y);
        let tile = RgbImage::from_fn(64, 64, |x, y| if is_cell(x, y) { [40, 20, 70] } else { [230, 190, 210] }.into());
        let stains = Stains::around(std::slice::from_ref(&tile));
        for _ in 0..60 {
            let augmentation = Augmentation::draw(rng);
            let [x, y] = augmentation.moved([15.5, 25.5], 64.);
            assert!(
                augmentation.apply(tile.clone(), &stains, rng).get_pixel(x as u32, y as u32).0[1] < 100,
                "{augmentation:?}"
            );
        }
    }
}

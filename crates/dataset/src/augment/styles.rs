//! RandStainNA (Shen et al.): recolours a tile to a random stain, drawn from around a few real ones.

use palette::{FromColor, IntoColor, Lab, LinSrgb, Srgb};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use whyslide_slide::RgbImage;

use crate::k_means::{k_means, nearest};

const TEMPLATES: usize = 4;
/// Of the colour histogram, for each of red, green and blue.
const BINS: usize = 16;

/// The mean and the standard deviation of L*, a* and b*.
type Style = [[f32; 2]; 3];

fn to_lab(tile: &RgbImage) -> Vec<[f32; 3]> {
    tile.pixels().map(|pixel| Lab::from_color(Srgb::from(pixel.0).into_linear::<f32>()).into()).collect()
}

fn mean_and_deviation(values: impl ExactSizeIterator<Item = f32> + Clone) -> [f32; 2] {
    let count = values.len() as f64;
    let values = values.map(f64::from);
    let mean = values.clone().sum::<f64>() / count;
    [mean as f32, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt() as f32]
}

fn style_of(colours: &[[f32; 3]]) -> Style {
    [0, 1, 2].map(|channel| mean_and_deviation(colours.iter().map(|colour| colour[channel])))
}

/// What tiles are clustered by.
pub fn colour_histogram(tile: &RgbImage) -> Vec<f32> {
    let mut counts = [0u32; 3 * BINS];
    tile.iter().enumerate().for_each(|(index, &level)| counts[index % 3 * BINS + usize::from(level) * BINS / 256] += 1);
    counts.iter().map(|&count| count as f32 / tile.len() as f32).collect()
}

/// The numbers of up to four tiles: the nearest to each centre that k-means finds among the histograms.
pub fn choose_templates(histograms: &[Vec<f32>], rng: &mut impl Rng) -> Vec<usize> {
    k_means(histograms, TEMPLATES, rng).iter().map(|(centre, _)| nearest(histograms, centre).0).collect()
}

/// For each number of a style, its mean and its standard deviation among the templates.
pub struct Stains([[[f32; 2]; 2]; 3]);

impl Stains {
    pub fn around(templates: &[RgbImage]) -> Self {
        let styles: Vec<Style> = templates.iter().map(|template| style_of(&to_lab(template))).collect();
        Self(
            [0, 1, 2]
                .map(|channel| [0, 1].map(|part| mean_and_deviation(styles.iter().map(|style| style[channel][part])))),
        )
    }

    /// Reinhard's colour transfer, to a template that is drawn anew.
    pub fn restain(&self, tile: &mut RgbImage, rng: &mut impl Rng) {
        let colours = to_lab(tile);
        let mut draw = |[mean, deviation]: [f32; 2]| mean + deviation * rng.sample::<f32, _>(StandardNormal);
        let from = style_of(&colours);
        let to: Style = self.0.map(|parts| parts.map(&mut draw));
        let gains = [0, 1, 2].map(|channel| to[channel][1].abs() / from[channel][1].max(1e-3));
        for (pixel, colour) in tile.pixels_mut().zip(colours) {
            let moved = [0, 1, 2].map(|channel| (colour[channel] - from[channel][0]) * gains[channel] + to[channel][0]);
            let light: LinSrgb = Lab::from(moved).into_color();
            pixel.0 = Srgb::<u8>::from_linear(light).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::paint;

    #[test]
    fn one_template_is_found_for_each_stain_and_alone_gives_its_own_colours() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let dimmed = |index: u64| {
            let mut tile = paint(160, 160, 3).pixels;
            tile.iter_mut().for_each(|level| {
                *level = (f32::from(*level) * (1. - 0.17 * (index % 4) as f32 - 0.001 * index as f32)) as u8
            });
            tile
        };
        let tiles: Vec<RgbImage> = (0..12).map(dimmed).collect();
        let templates = choose_templates(&tiles.iter().map(colour_histogram).collect::<Vec<_>>(), rng);
        let mut stains: Vec<usize> = templates.iter().map(|index| index % 4).collect();
        stains.sort_unstable();
        assert_eq!(stains, [0, 1, 2, 3]);

        let mut tile = tiles[0].clone();
        Stains::around(&tiles[2..3]).restain(&mut tile, rng);
        let [found, wanted] = [&tile, &tiles[2]].map(|tile| style_of(&to_lab(tile)));
        assert!(
            found.as_flattened().iter().zip(wanted.as_flattened()).all(|(a, b)| (a - b).abs() < 0.3),
            "{found:?} {wanted:?}"
        );
    }
}

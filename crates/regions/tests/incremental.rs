//! The incremental passes against full ones.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_fade::*;
use whyslide_nn::Weights;
use whyslide_regions::{Embedder, Network, Recipe};

/// Hides a model's own editor, so that the sweep runs it whole on every faded image.
struct Whole<'a>(&'a Embedder);

impl Model for Whole<'_> {
    fn embed(&self, images: &[Image]) -> Vec<Embedding> {
        self.0.embed(images)
    }
}

#[test]
fn incremental_sweeps_equal_full_passes() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    // Whole grids, a single patch, odd sizes, a sliver of one pixel, and a map taller than one band.
    let sizes = [(64, 96, 32), (32, 32, 32), (71, 50, 32), (65, 33, 32), (45, 131, 17), (16, 40, 16)];
    for network in [Network::Paper, Network::Patches] {
        let weights = Weights::random(whyslide_regions::layers(network), rng);
        for (&(width, height, patch), fill) in
            sizes.iter().zip([Fill::Black, Fill::White, Fill::Mean, Fill::Blur].into_iter().cycle())
        {
            let image =
                Image::from_bytes(width, height, &(0..width * height * 3).map(|_| rng.random()).collect::<Vec<u8>>());
            let embedder = Embedder::new(network, &weights, patch);
            let sweep = Sweep { patch, fill, ..Recipe::PAPER.sweep };
            let axis = Axis { negative: Vec::new(), positive: Vec::new() };
            let fast = sweep.shapes(&embedder, &axis, &image).0.concat();
            let full = sweep.shapes(&Whole(&embedder), &axis, &image).0.concat();
            let largest = full.iter().copied().fold(0., f32::max);
            assert!(largest > 0. && fast.len() == 4 * width.div_ceil(patch) * height.div_ceil(patch));
            assert!(
                fast.iter().zip(&full).all(|(a, b)| (a - b).abs() <= 2e-4 * largest),
                "{network:?} on {width} × {height}"
            );
        }
    }
}

//! How long and how fast to train, and where the random numbers come from.

use rand::{SeedableRng, rngs::ChaCha8Rng};

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// For the default detector's first stage.
    pub finder_steps: usize,
    /// For its second stage.
    pub classifier_steps: usize,
    /// For Faster R-CNN.
    pub epochs: usize,
    /// The most tiles that Faster R-CNN takes from one image.
    pub most_tiles: usize,
    pub learning_rate: f32,
    pub seed: u64,
}

impl Recipe {
    pub const PAPER: Self =
        Self { finder_steps: 0, classifier_steps: 0, epochs: 50, most_tiles: usize::MAX, learning_rate: 1e-3, seed: 0 };
    pub const FROM_BACKBONE: Self =
        Self { finder_steps: 8000, classifier_steps: 14_000, learning_rate: 1.5e-3, ..Self::PAPER };
    pub const FINE_TUNE: Self = Self { finder_steps: 300, classifier_steps: 900, learning_rate: 2e-4, ..Self::PAPER };

    /// The random numbers of one stage of training.
    pub(super) fn seeds(self, stage: u64) -> Seeds {
        Seeds { seed: self.seed, stage }
    }
}

/// Gives every sample its own random numbers, so that neither threads nor resuming change it.
#[derive(Clone, Copy)]
pub(super) struct Seeds {
    seed: u64,
    stage: u64,
}

impl Seeds {
    pub fn rng(self, sample: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(self.stage << 48 | sample as u64);
        rng
    }
}

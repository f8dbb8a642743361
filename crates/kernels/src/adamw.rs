//! The AdamW update in one pass over memory.

use rayon::prelude::*;

use crate::simd::vectorised;

const BLOCK: usize = 16_384;

/// One update, with PyTorch's default betas and epsilon.
#[derive(Clone, Copy, Debug)]
pub struct AdamW {
    /// The number of this step, starting at 1.
    pub step: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
}

impl AdamW {
    pub const BETAS: [f32; 2] = [0.9, 0.999];
    pub const EPSILON: f32 = 1e-8;

    /// The three factors of this step: the bias-corrected learning rate, the bias correction of the second moment, and
    /// the share of each value that weight decay keeps.
    pub fn factors(self) -> [f32; 3] {
        let [first, second] = Self::BETAS.map(|beta| 1. - beta.powf(self.step as f32));
        [self.learning_rate / first, second.recip(), 1. - self.learning_rate * self.weight_decay]
    }
}

/// Updates `values` in place. `mean` and `square` are the first and second moments of the gradient.
pub fn adamw(update: AdamW, gradient: &[f32], values: &mut [f32], mean: &mut [f32], square: &mut [f32]) {
    assert!([values.len(), mean.len(), square.len()] == [gradient.len(); 3]);
    (
        gradient.par_chunks(BLOCK),
        values.par_chunks_mut(BLOCK),
        mean.par_chunks_mut(BLOCK),
        square.par_chunks_mut(BLOCK),
    )
        .into_par_iter()
        .for_each(|(gradient, values, mean, square)| apply(update, gradient, values, mean, square));
}

vectorised! {
    fn apply<'a>(
        _,
        update: AdamW,
        gradient: &'a [f32],
        values: &'a mut [f32],
        mean: &'a mut [f32],
        square: &'a mut [f32],
    ) {
        let [first, second] = AdamW::BETAS;
        let [rate, square_scale, kept] = update.factors();
        // The moments of a unit that gets no gradient would decay into subnormal numbers, which are very slow.
        let flushed = |moment: f32| if moment.abs() < 1e-30 { 0. } else { moment };
        for (((value, mean), square), gradient) in values.iter_mut().zip(mean).zip(square).zip(gradient) {
            *mean = flushed(first * *mean + (1. - first) * gradient);
            *square = flushed(second * *square + (1. - second) * gradient * gradient);
            *value = *value * kept - rate * *mean / ((*square * square_scale).sqrt() + AdamW::EPSILON);
        }
    }
}

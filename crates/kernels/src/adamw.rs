//! The AdamW update in one pass over memory.

use rayon::prelude::*;

use crate::simd::vectorised;

const BETAS: (f32, f32) = (0.9, 0.999);
const EPSILON: f32 = 1e-8;
const BLOCK: usize = 16_384;

/// One update, with PyTorch's default betas and epsilon.
#[derive(Clone, Copy, Debug)]
pub struct AdamW {
    /// Counts from 1.
    pub step: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
}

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
        let rate = update.learning_rate / (1. - BETAS.0.powf(update.step as f32));
        let square_scale = (1. - BETAS.1.powf(update.step as f32)).recip();
        let kept = 1. - update.learning_rate * update.weight_decay;
        // A dead unit's moments would decay into subnormal numbers, which are very slow.
        let flushed = |moment: f32| if moment.abs() < 1e-30 { 0. } else { moment };
        for (((value, mean), square), gradient) in values.iter_mut().zip(mean).zip(square).zip(gradient) {
            *mean = flushed(BETAS.0 * *mean + (1. - BETAS.0) * gradient);
            *square = flushed(BETAS.1 * *square + (1. - BETAS.1) * gradient * gradient);
            *value = *value * kept - rate * *mean / ((*square * square_scale).sqrt() + EPSILON);
        }
    }
}

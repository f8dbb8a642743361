//! The backward pass of batch normalisation.

use rayon::prelude::*;

use super::{BLOCK, Statistics, Winners, two_means};
use crate::{
    Window,
    buffer::{Output, written},
    pool::route_to_winners,
    simd::vectorised,
};

pub struct NormGradients {
    pub input: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub residual: Vec<f32>,
}

/// Per channel, the input's gradient is `gain * gradient + pull * input + bias`.
struct Factors {
    gain: Vec<f32>,
    pull: Vec<f32>,
    bias: Vec<f32>,
    by_scale: Vec<f32>,
    by_shift: Vec<f32>,
}

impl Factors {
    /// `input` may be only those of the batch's `pixels` that have a gradient. That is first stopped at the ReLU.
    fn new(
        input: &[f32],
        output: Option<&[f32]>,
        gradient: &mut [f32],
        scale: &[f32],
        statistics: &Statistics,
        pixels: usize,
    ) -> Self {
        let (channels, block, mean) = (scale.len(), BLOCK * scale.len(), &statistics.mean);
        assert!(gradient.len() == input.len() && output.is_none_or(|output| output.len() == input.len()));
        let blocks = gradient.par_chunks_mut(block).enumerate();
        let [level, slope] = two_means(blocks, pixels, channels, |(index, gradient), sums, products| {
            if let Some(output) = output {
                stop_at_relu(&output[index * block..], gradient);
            }
            add_products(&input[index * block..], gradient, mean, sums, products);
        });
        let inverse: Vec<f32> = statistics.inverse_deviation().collect();
        let gain: Vec<f32> = (0..channels).map(|c| scale[c] * inverse[c]).collect();
        let pull: Vec<f32> = (0..channels).map(|c| -gain[c] * slope[c] * inverse[c] * inverse[c]).collect();
        Self {
            bias: (0..channels).map(|c| -gain[c] * level[c] - pull[c] * mean[c]).collect(),
            by_scale: (0..channels).map(|c| slope[c] * inverse[c] * pixels as f32).collect(),
            by_shift: level.iter().map(|level| level * pixels as f32).collect(),
            gain,
            pull,
        }
    }
}

/// `output` is the forward result when a ReLU followed. `gradient` is taken so that it can become the residual's.
#[allow(unsafe_code)]
pub fn batch_norm_gradients(
    input: &[f32],
    output: Option<&[f32]>,
    scale: &[f32],
    statistics: &Statistics,
    mut gradient: Vec<f32>,
) -> NormGradients {
    assert!(input.len().is_multiple_of(scale.len()));
    let (block, pixels) = (BLOCK * scale.len(), input.len() / scale.len());
    let Factors { gain, pull, bias, by_scale, by_shift } =
        Factors::new(input, output, &mut gradient, scale, statistics, pixels);
    let write = |result: &mut Output| {
        let blocks = result.par_chunks_mut(block).zip(input.par_chunks(block).zip(gradient.par_chunks(block)));
        blocks.for_each(|(result, (input, gradient))| combine(input, gradient, [&gain, &pull, &bias], result));
    };
    // SAFETY: the result is whole pixels, and `combine` writes every channel of each.
    let input = unsafe { written(input.len(), write) };
    NormGradients { input, scale: by_scale, shift: by_shift, residual: gradient }
}

/// For [`super::batch_norm_pooled`], which has no residual. The input's gradient takes the place of `input`.
pub fn batch_norm_pooled_gradients(
    window: Window,
    mut input: Vec<f32>,
    output: &[f32],
    scale: &[f32],
    (statistics, winners): (&Statistics, &Winners),
    mut gradient: Vec<f32>,
) -> NormGradients {
    assert!(input.len() == window.len() && scale.len() == window.channels);
    let (pixels, each) = (input.len() / scale.len(), gradient.len() / window.batch);
    let Factors { gain, pull, bias, by_scale, by_shift } =
        Factors::new(&winners.values, Some(output), &mut gradient, scale, statistics, pixels);
    let (pooled, zeros) = (winners.places.par_chunks(each).zip(gradient.par_chunks_mut(each)), vec![0.; gain.len()]);
    input.par_chunks_mut(window.image_len()).zip(pooled).for_each(|(image, (places, gradient))| {
        rescale(image, &pull, &bias);
        rescale(gradient, &gain, &zeros);
        route_to_winners(window, places, gradient, image);
    });
    NormGradients { input, scale: by_scale, shift: by_shift, residual: Vec::new() }
}

vectorised! {
    fn rescale<'a>(_, values: &'a mut [f32], gain: &'a [f32], bias: &'a [f32]) {
        for pixel in values.chunks_exact_mut(gain.len()) {
            pixel.iter_mut().zip(gain.iter().zip(bias)).for_each(|(value, (gain, bias))| *value = *value * gain + bias);
        }
    }
}

vectorised! {
    fn stop_at_relu<'a>(_, output: &'a [f32], gradient: &'a mut [f32]) {
        for (gradient, &output) in gradient.iter_mut().zip(output) {
            *gradient = if output > 0. { *gradient } else { 0. };
        }
    }
}

vectorised! {
    fn add_products<'a>(
        _,
        input: &'a [f32],
        gradient: &'a [f32],
        mean: &'a [f32],
        sums: &'a mut [f32],
        products: &'a mut [f32],
    ) {
        let channels = mean.len();
        for (input, gradient) in input.chunks_exact(channels).zip(gradient.chunks_exact(channels)) {
            let terms = input.iter().zip(gradient).zip(mean);
            for ((sum, product), ((input, gradient), mean)) in sums.iter_mut().zip(products.iter_mut()).zip(terms) {
                *sum += gradient;
                *product += gradient * (input - mean);
            }
        }
    }
}

vectorised! {
    fn combine<'a>(_, input: &'a [f32], gradient: &'a [f32], factors: [&'a [f32]; 3], result: &'a mut Output) {
        let [gain, pull, bias] = factors;
        let channels = gain.len();
        let pixels = input.chunks_exact(channels).zip(gradient.chunks_exact(channels));
        for (result, (input, gradient)) in result.chunks_exact_mut(channels).zip(pixels) {
            let terms = input.iter().zip(gradient).zip(gain.iter().zip(pull).zip(bias));
            for (result, ((input, gradient), ((gain, pull), bias))) in result.iter_mut().zip(terms) {
                result.write(gain * gradient + pull * input + bias);
            }
        }
    }
}

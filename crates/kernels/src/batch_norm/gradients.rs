//! The backward pass of batch normalisation.

use rayon::prelude::*;

use super::forward::{Argmax, BLOCK, Statistics, two_means};
use crate::{
    Window,
    buffer::{Output, build_uninit},
    pool::scatter_to_argmax,
    simd::vectorised,
};

pub struct NormGradients {
    pub input: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub residual: Vec<f32>,
}

/// In each channel, the input's gradient is `gain * gradient + input_gain * input + bias`.
struct Factors {
    gain: Vec<f32>,
    input_gain: Vec<f32>,
    bias: Vec<f32>,
    scale_gradient: Vec<f32>,
    shift_gradient: Vec<f32>,
}

impl Factors {
    /// Also zeroes `gradient` where the ReLU was inactive. After pooling, `input` holds only the selected values, while
    /// `pixels` is still the size of the whole batch.
    fn new(
        input: &[f32],
        output: Option<&[f32]>,
        gradient: &mut [f32],
        scale: &[f32],
        statistics: &Statistics,
        pixels: usize,
    ) -> Self {
        let channels = scale.len();
        let block = BLOCK * scale.len();
        let mean = &statistics.mean;
        assert!(gradient.len() == input.len() && output.is_none_or(|output| output.len() == input.len()));
        let blocks = gradient.par_chunks_mut(block).enumerate();
        let [mean_gradient, mean_product] = two_means(blocks, pixels, channels, |(index, gradient), sums, products| {
            if let Some(output) = output {
                mask_by_relu(&output[index * block..], gradient);
            }
            add_products(&input[index * block..], gradient, mean, sums, products);
        });
        let inverse: Vec<f32> = statistics.inverse_deviation().collect();
        let gain: Vec<f32> = (0..channels).map(|c| scale[c] * inverse[c]).collect();
        let input_gain: Vec<f32> =
            (0..channels).map(|c| -gain[c] * mean_product[c] * inverse[c] * inverse[c]).collect();
        Self {
            bias: (0..channels).map(|c| -gain[c] * mean_gradient[c] - input_gain[c] * mean[c]).collect(),
            scale_gradient: (0..channels).map(|c| mean_product[c] * inverse[c] * pixels as f32).collect(),
            shift_gradient: mean_gradient.iter().map(|mean_gradient| mean_gradient * pixels as f32).collect(),
            gain,
            input_gain,
        }
    }
}

/// `output` is the forward result, which is needed only if a ReLU followed. `gradient` is taken by value because it is
/// returned as the residual's gradient.
#[allow(unsafe_code)]
pub fn batch_norm_gradients(
    input: &[f32],
    output: Option<&[f32]>,
    scale: &[f32],
    statistics: &Statistics,
    mut gradient: Vec<f32>,
) -> NormGradients {
    assert!(input.len().is_multiple_of(scale.len()));
    let block = BLOCK * scale.len();
    let pixels = input.len() / scale.len();
    let Factors { gain, input_gain, bias, scale_gradient, shift_gradient } =
        Factors::new(input, output, &mut gradient, scale, statistics, pixels);
    let write = |result: &mut Output| {
        let blocks = result.par_chunks_mut(block).zip(input.par_chunks(block).zip(gradient.par_chunks(block)));
        blocks.for_each(|(result, (input, gradient))| combine(input, gradient, [&gain, &input_gain, &bias], result));
    };
    // SAFETY: the result is whole pixels, and `combine` writes every channel of each.
    let input = unsafe { build_uninit(input.len(), write) };
    NormGradients { input, scale: scale_gradient, shift: shift_gradient, residual: gradient }
}

/// The backward pass of [`super::batch_norm_pooled`]. The input's gradient reuses the memory of `input`.
pub fn batch_norm_pooled_gradients(
    window: Window,
    mut input: Vec<f32>,
    output: &[f32],
    scale: &[f32],
    (statistics, argmax): (&Statistics, &Argmax),
    mut gradient: Vec<f32>,
) -> NormGradients {
    assert!(input.len() == window.len() && scale.len() == window.channels);
    let pixels = input.len() / scale.len();
    let pooled_len = gradient.len() / window.batch;
    let Factors { gain, input_gain, bias, scale_gradient, shift_gradient } =
        Factors::new(&argmax.values, Some(output), &mut gradient, scale, statistics, pixels);
    let pooled = argmax.indices.par_chunks(pooled_len).zip(gradient.par_chunks_mut(pooled_len));
    let zeros = vec![0.; gain.len()];
    input.par_chunks_mut(window.image_len()).zip(pooled).for_each(|(image, (indices, gradient))| {
        rescale(image, &input_gain, &bias);
        rescale(gradient, &gain, &zeros);
        scatter_to_argmax(window, indices, gradient, image);
    });
    NormGradients { input, scale: scale_gradient, shift: shift_gradient, residual: Vec::new() }
}

vectorised! {
    fn rescale<'a>(_, values: &'a mut [f32], gain: &'a [f32], bias: &'a [f32]) {
        for pixel in values.chunks_exact_mut(gain.len()) {
            pixel.iter_mut().zip(gain.iter().zip(bias)).for_each(|(value, (gain, bias))| *value = *value * gain + bias);
        }
    }
}

vectorised! {
    fn mask_by_relu<'a>(_, output: &'a [f32], gradient: &'a mut [f32]) {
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
        let [gain, input_gain, bias] = factors;
        let channels = gain.len();
        let pixels = input.chunks_exact(channels).zip(gradient.chunks_exact(channels));
        for (result, (input, gradient)) in result.chunks_exact_mut(channels).zip(pixels) {
            let terms = input.iter().zip(gradient).zip(gain.iter().zip(input_gain).zip(bias));
            for (result, ((input, gradient), ((gain, input_gain), bias))) in result.iter_mut().zip(terms) {
                result.write(gain * gradient + input_gain * input + bias);
            }
        }
    }
}

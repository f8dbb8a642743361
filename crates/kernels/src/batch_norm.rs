//! Batch normalisation for training, with the residual sum and ReLU that follow it.

use rayon::prelude::*;

use crate::{
    buffer::{Output, written},
    conv::floor,
    simd::vectorised,
};

/// Added to the variance, as in PyTorch.
pub const NORM_EPSILON: f32 = 1e-5;
/// Pixels per job. Few enough for `f32` sums; the jobs' sums are added in `f64`.
const BLOCK: usize = 256;

/// Per channel; the variance is the biased one.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

impl Statistics {
    fn inverse_deviation(&self) -> impl Iterator<Item = f32> {
        self.variance.iter().map(|variance| (variance + NORM_EPSILON).sqrt().recip())
    }
}

/// The per-channel means of the two quantities that `add` sums over a range of the values.
fn two_means(
    len: usize,
    channels: usize,
    add: impl Fn(std::ops::Range<usize>, &mut [f32], &mut [f32]) + Sync,
) -> (Vec<f32>, Vec<f32>) {
    let block = BLOCK * channels;
    let mut parts = vec![0.; len.div_ceil(block) * 2 * channels];
    parts.par_chunks_mut(2 * channels).enumerate().for_each(|(index, part)| {
        let (first, second) = part.split_at_mut(channels);
        add(index * block..len.min((index + 1) * block), first, second);
    });
    let mut totals = vec![0.; 2 * channels];
    for part in parts.chunks_exact(2 * channels) {
        totals.iter_mut().zip(part).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    let mut first: Vec<f32> = totals.iter().map(|total| (total / (len / channels) as f64) as f32).collect();
    let second = first.split_off(channels);
    (first, second)
}

/// The gradient of a bias, given that of the output.
pub fn channel_sums(values: &[f32], channels: usize) -> Vec<f32> {
    let zeros = vec![0.; channels];
    let (means, _) =
        two_means(values.len(), channels, |range, sums, squares| add_moments(&values[range], &zeros, sums, squares));
    means.iter().map(|mean| mean * (values.len() / channels) as f32).collect()
}

#[allow(unsafe_code)]
pub fn batch_norm(
    input: &[f32],
    scale: &[f32],
    shift: &[f32],
    residual: Option<&[f32]>,
    relu: bool,
) -> (Vec<f32>, Statistics) {
    let channels = scale.len();
    assert!(shift.len() == channels && input.len().is_multiple_of(channels));
    assert!(residual.is_none_or(|residual| residual.len() == input.len()));
    // Measuring from the first pixel avoids cancellation in the one-pass variance.
    let origin = &input[..channels];
    let (offset, square) = two_means(input.len(), channels, |range, sums, squares| {
        add_moments(&input[range], origin, sums, squares);
    });
    let statistics = Statistics {
        mean: offset.iter().zip(origin).map(|(offset, origin)| offset + origin).collect(),
        variance: square.iter().zip(&offset).map(|(square, offset)| (square - offset * offset).max(0.)).collect(),
    };
    let gain: Vec<f32> = statistics.inverse_deviation().zip(scale).map(|(inverse, scale)| inverse * scale).collect();
    let bias: Vec<f32> = (0..channels).map(|c| shift[c] - statistics.mean[c] * gain[c]).collect();
    let write = |output: &mut Output| {
        output.par_chunks_mut(BLOCK * channels).enumerate().for_each(|(index, output)| {
            let start = index * BLOCK * channels;
            normalise(&input[start..], &gain, &bias, residual.map(|all| &all[start..]), floor(relu), output);
        })
    };
    // SAFETY: the output is whole pixels, and `normalise` writes every channel of each.
    (unsafe { written(input.len(), write) }, statistics)
}

vectorised! {
    fn add_moments<'a>(_, input: &'a [f32], origin: &'a [f32], sums: &'a mut [f32], squares: &'a mut [f32]) {
        let channels = origin.len();
        let (sums, squares) = (&mut sums[..channels], &mut squares[..channels]);
        for pixel in input.chunks_exact(channels) {
            for c in 0..channels {
                let offset = pixel[c] - origin[c];
                sums[c] += offset;
                squares[c] += offset * offset;
            }
        }
    }
}

vectorised! {
    fn normalise<'a>(
        _,
        input: &'a [f32],
        gain: &'a [f32],
        bias: &'a [f32],
        residual: Option<&'a [f32]>,
        floor: f32,
        output: &'a mut Output,
    ) {
        let channels = gain.len();
        let zeros = vec![0.; channels];
        for (pixel, output) in output.chunks_exact_mut(channels).enumerate() {
            let residual = &residual.map_or(&zeros[..], |residual| &residual[pixel * channels..])[..channels];
            let terms = input[pixel * channels..][..channels].iter().zip(gain).zip(&bias[..channels]).zip(residual);
            for (output, (((input, gain), bias), residual)) in output.iter_mut().zip(terms) {
                let value = input * gain + bias + residual;
                output.write(if value < floor { floor } else { value });
            }
        }
    }
}

pub struct NormGradients {
    pub input: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub residual: Vec<f32>,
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
    let (channels, block) = (scale.len(), BLOCK * scale.len());
    assert!(gradient.len() == input.len() && input.len().is_multiple_of(channels));
    if let Some(output) = output {
        assert_eq!(output.len(), input.len());
        gradient.par_chunks_mut(block).zip(output.par_chunks(block)).for_each(|(gradient, output)| {
            stop_at_relu(output, gradient);
        });
    }
    let mean = &statistics.mean[..];
    let (level, slope) = two_means(input.len(), channels, |range, sums, products| {
        add_products(&input[range.clone()], &gradient[range], mean, sums, products);
    });
    let inverse: Vec<f32> = statistics.inverse_deviation().collect();
    // Per channel, the input's gradient is linear in the output's gradient and the input.
    let gain: Vec<f32> = (0..channels).map(|c| scale[c] * inverse[c]).collect();
    let pull: Vec<f32> = (0..channels).map(|c| -gain[c] * slope[c] * inverse[c] * inverse[c]).collect();
    let bias: Vec<f32> = (0..channels).map(|c| -gain[c] * level[c] - pull[c] * mean[c]).collect();
    let write = |result: &mut Output| {
        let blocks = result.par_chunks_mut(block).zip(input.par_chunks(block).zip(gradient.par_chunks(block)));
        blocks.for_each(|(result, (input, gradient))| combine(input, gradient, [&gain, &pull, &bias], result));
    };
    let pixels = (input.len() / channels) as f32;
    NormGradients {
        // SAFETY: the result is whole pixels, and `combine` writes every channel of each.
        input: unsafe { written(input.len(), write) },
        scale: (0..channels).map(|c| slope[c] * inverse[c] * pixels).collect(),
        shift: level.iter().map(|level| level * pixels).collect(),
        residual: gradient,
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

//! Batch normalisation for training, with the residual sum and ReLU that follow it.

mod gradients;

pub use gradients::{NormGradients, batch_norm_gradients, batch_norm_pooled_gradients};
use rayon::prelude::*;

use crate::{
    Window,
    buffer::{Output, written},
    conv::floor,
    pool::extremes,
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
    fn of(input: &[f32], channels: usize) -> Self {
        assert!(input.len().is_multiple_of(channels));
        // Measuring from the first pixel avoids cancellation in the one-pass variance.
        let origin = &input[..channels];
        let blocks = input.par_chunks(BLOCK * channels);
        let [offset, square] = two_means(blocks, input.len() / channels, channels, |block, sums, squares| {
            add_moments(block, origin, sums, squares);
        });
        Self {
            mean: offset.iter().zip(origin).map(|(offset, origin)| offset + origin).collect(),
            variance: square.iter().zip(&offset).map(|(square, offset)| (square - offset * offset).max(0.)).collect(),
        }
    }

    fn inverse_deviation(&self) -> impl Iterator<Item = f32> {
        self.variance.iter().map(|variance| (variance + NORM_EPSILON).sqrt().recip())
    }
}

/// The per-channel sums, over `pixels`, of the two quantities that `add` sums for each block.
fn two_means<Block: Send>(
    blocks: impl IndexedParallelIterator<Item = Block>,
    pixels: usize,
    channels: usize,
    add: impl Fn(Block, &mut [f32], &mut [f32]) + Sync,
) -> [Vec<f32>; 2] {
    let mut parts = vec![0.; blocks.len() * 2 * channels];
    parts.par_chunks_mut(2 * channels).zip(blocks).for_each(|(part, block)| {
        let (first, second) = part.split_at_mut(channels);
        add(block, first, second);
    });
    let mut totals = vec![0.; 2 * channels];
    for part in parts.chunks_exact(2 * channels) {
        totals.iter_mut().zip(part).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    [0, channels].map(|first| totals[first..][..channels].iter().map(|total| (total / pixels as f64) as f32).collect())
}

/// The gradient of a bias, given that of the output.
pub fn channel_sums(values: &[f32], channels: usize) -> Vec<f32> {
    let (zeros, blocks) = (vec![0.; channels], values.par_chunks(BLOCK * channels));
    let [sums, _] = two_means(blocks, 1, channels, |block, sums, squares| add_moments(block, &zeros, sums, squares));
    sums
}

pub fn batch_norm(
    input: &[f32],
    scale: &[f32],
    shift: &[f32],
    residual: Option<&[f32]>,
    relu: bool,
) -> (Vec<f32>, Statistics) {
    let statistics = Statistics::of(input, scale.len());
    (normalised(input, &statistics, scale, shift, residual, relu), statistics)
}

/// The input value that won each window of [`batch_norm_pooled`], and its place there.
#[derive(Debug)]
pub struct Winners {
    values: Vec<f32>,
    places: Vec<u8>,
}

/// A batch norm, a ReLU and max pooling. The first two keep or reverse a channel's order, so only the values that win
/// are normalised. That saves most passes over a ResNet's largest tensor.
pub fn batch_norm_pooled(
    window: Window,
    input: &[f32],
    scale: &[f32],
    shift: &[f32],
) -> (Vec<f32>, Statistics, Winners) {
    let statistics = Statistics::of(input, scale.len());
    let (values, places) = extremes(window, input, &scale.iter().map(|scale| scale.signum()).collect::<Vec<_>>());
    (normalised(&values, &statistics, scale, shift, None, true), statistics, Winners { values, places })
}

#[allow(unsafe_code)]
fn normalised(
    input: &[f32],
    statistics: &Statistics,
    scale: &[f32],
    shift: &[f32],
    residual: Option<&[f32]>,
    relu: bool,
) -> Vec<f32> {
    let channels = scale.len();
    assert!(shift.len() == channels && input.len().is_multiple_of(channels));
    assert!(residual.is_none_or(|residual| residual.len() == input.len()));
    let gain: Vec<f32> = statistics.inverse_deviation().zip(scale).map(|(inverse, scale)| inverse * scale).collect();
    let bias: Vec<f32> = (0..channels).map(|c| shift[c] - statistics.mean[c] * gain[c]).collect();
    let write = |output: &mut Output| {
        output.par_chunks_mut(BLOCK * channels).enumerate().for_each(|(index, output)| {
            let start = index * BLOCK * channels;
            normalise(&input[start..], &gain, &bias, residual.map(|all| &all[start..]), floor(relu), output);
        })
    };
    // SAFETY: the output is whole pixels, and `normalise` writes every channel of each.
    unsafe { written(input.len(), write) }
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

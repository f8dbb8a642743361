//! The forward pass of batch normalisation.

use rayon::prelude::*;

use crate::{
    Window,
    buffer::{Output, build_uninit},
    epilogue::lower_bound,
    pool::signed_max_pool,
    simd::vectorised,
};

/// Added to the variance, as in PyTorch.
pub const NORM_EPSILON: f32 = 1e-5;
/// Pixels per job. A job is short enough to sum in `f32`, and the jobs' sums are then added in `f64`.
pub(super) const BLOCK: usize = 256;

/// Each channel's mean and biased variance over a batch.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

impl Statistics {
    fn of(input: &[f32], channels: usize) -> Self {
        assert!(input.len().is_multiple_of(channels));
        // Subtracting the first pixel avoids catastrophic cancellation in the one-pass variance.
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

    pub(super) fn inverse_deviation(&self) -> impl Iterator<Item = f32> {
        self.variance.iter().map(|variance| (variance + NORM_EPSILON).sqrt().recip())
    }
}

/// Sums two quantities per channel over all blocks, and divides them by `pixels`. `add` sums them for one block.
pub(super) fn two_means<Block: Send>(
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

/// The sum of each channel. Applied to a layer's output gradient, this gives the gradient of its bias.
pub fn channel_sums(values: &[f32], channels: usize) -> Vec<f32> {
    let zeros = vec![0.; channels];
    let blocks = values.par_chunks(BLOCK * channels);
    let [sums, _] = two_means(blocks, 1, channels, |block, sums, squares| add_moments(block, &zeros, sums, squares));
    sums
}

/// Normalises by the batch's own statistics, adds `residual`, and applies a ReLU if asked.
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

/// For each window of [`batch_norm_pooled`], the input value that gave the maximum and its index in the window.
#[derive(Debug)]
pub struct Argmax {
    pub(super) values: Vec<f32>,
    pub(super) indices: Vec<u8>,
}

/// A batch norm, a ReLU and max pooling. The first two are monotonic in each channel, so pooling can come first and
/// only the pooled values need normalising. That saves most passes over a ResNet's largest tensor.
pub fn batch_norm_pooled(
    window: Window,
    input: &[f32],
    scale: &[f32],
    shift: &[f32],
) -> (Vec<f32>, Statistics, Argmax) {
    let statistics = Statistics::of(input, scale.len());
    let (values, indices) =
        signed_max_pool(window, input, &scale.iter().map(|scale| scale.signum()).collect::<Vec<_>>());
    (normalised(&values, &statistics, scale, shift, None, true), statistics, Argmax { values, indices })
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
            normalise(&input[start..], &gain, &bias, residual.map(|all| &all[start..]), lower_bound(relu), output);
        })
    };
    // SAFETY: the output is whole pixels, and `normalise` writes every channel of each.
    unsafe { build_uninit(input.len(), write) }
}

vectorised! {
    fn add_moments<'a>(_, input: &'a [f32], origin: &'a [f32], sums: &'a mut [f32], squares: &'a mut [f32]) {
        let channels = origin.len();
        let sums = &mut sums[..channels];
        let squares = &mut squares[..channels];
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
        minimum: f32,
        output: &'a mut Output,
    ) {
        let channels = gain.len();
        let zeros = vec![0.; channels];
        for (pixel, output) in output.chunks_exact_mut(channels).enumerate() {
            let residual = &residual.map_or(&zeros[..], |residual| &residual[pixel * channels..])[..channels];
            let terms = input[pixel * channels..][..channels].iter().zip(gain).zip(&bias[..channels]).zip(residual);
            for (output, (((input, gain), bias), residual)) in output.iter_mut().zip(terms) {
                let value = input * gain + bias + residual;
                output.write(if value < minimum { minimum } else { value });
            }
        }
    }
}

//! Max pooling. Padding never wins, and the first of equal values does, as in PyTorch.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use crate::{
    Window,
    buffer::{Output, written},
    simd::vectorised,
};

pub fn max_pool(window: Window, input: &[f32]) -> Vec<f32> {
    pool(window, input, &vec![1.; window.channels], None)
}

/// Also gives, for [`max_pool_gradient`], which value won: its place among those of its window within the image.
pub fn max_pool_with_winners(window: Window, input: &[f32]) -> (Vec<f32>, Vec<u8>) {
    extremes(window, input, &vec![1.; window.channels])
}

/// [`max_pool_with_winners`], where the least value wins in channels whose sign is -1.
pub(crate) fn extremes(window: Window, input: &[f32], signs: &[f32]) -> (Vec<f32>, Vec<u8>) {
    assert!(window.kernel <= 16, "a winner's place must fit a byte");
    let mut winners = vec![0; window.out_pixels() * window.channels];
    (pool(window, input, signs, Some(&mut winners)), winners)
}

#[allow(unsafe_code)]
fn pool(window: Window, input: &[f32], signs: &[f32], winners: Option<&mut [u8]>) -> Vec<f32> {
    assert!(input.len() == window.len() && signs.len() == window.channels);
    let row_len = window.out_width() * window.channels;
    let write = |output: &mut Output| {
        let rows = output.par_chunks_mut(row_len).enumerate();
        match winners {
            Some(winners) => rows
                .zip(winners.par_chunks_mut(row_len))
                .for_each(|((row, output), winners)| pool_row(window, input, signs, row, output, Some(winners))),
            None => rows.for_each(|(row, output)| pool_row(window, input, signs, row, output, None)),
        }
    };
    // SAFETY: the output is whole rows, and `pool_row` writes every channel of every pixel of one.
    unsafe { written(window.out_pixels() * window.channels, write) }
}

/// The winners of one window, in `LANES` channels, which is few enough to stay in registers.
#[inline(always)]
fn contest<const LANES: usize>(
    window: Window,
    image: &[f32],
    signs: &[f32],
    (y, x): (usize, usize),
) -> ([f32; LANES], [u8; LANES]) {
    let (mut best, mut places, mut place) = ([f32::NEG_INFINITY; LANES], [0u32; LANES], 0);
    let signs = &signs[..LANES];
    for y in window.covered(y, window.height) {
        for x in window.covered(x, window.width) {
            let pixel = &image[(y * window.width + x) * window.channels..][..LANES];
            for lane in 0..LANES {
                let value = pixel[lane] * signs[lane];
                places[lane] = if value > best[lane] { place } else { places[lane] };
                best[lane] = if value > best[lane] { value } else { best[lane] };
            }
            place += 1;
        }
    }
    let mut narrow = [0; LANES];
    for lane in 0..LANES {
        (best[lane], narrow[lane]) = (best[lane] * signs[lane], places[lane] as u8);
    }
    (best, narrow)
}

vectorised! {
    fn pool_row<'a>(
        _,
        window: Window,
        input: &'a [f32],
        signs: &'a [f32],
        row: usize,
        output: &'a mut Output,
        winners: Option<&'a mut [u8]>,
    ) {
        let (channels, y, mut winners) = (window.channels, row % window.out_height(), winners);
        let image = &input[row / window.out_height() * window.image_len()..];
        for x in 0..window.out_width() {
            let mut first = 0;
            macro_rules! in_runs {
                ($($lanes:literal)*) => {$(
                    while channels - first >= $lanes {
                        let (best, places) = contest::<$lanes>(window, &image[first..], &signs[first..], (y, x));
                        output[x * channels + first..][..$lanes].write_copy_of_slice(&best);
                        if let Some(winners) = &mut winners {
                            winners[x * channels + first..][..$lanes].copy_from_slice(&places);
                        }
                        first += $lanes;
                    }
                )*};
            }
            in_runs!(32 1);
        }
    }
}

#[allow(unsafe_code)]
pub fn max_pool_gradient(window: Window, winners: &[u8], gradient: &[f32]) -> Vec<f32> {
    assert!(gradient.len() == window.out_pixels() * window.channels && winners.len() == gradient.len());
    let out_len = gradient.len() / window.batch;
    let write = |result: &mut Output| {
        let images = result.par_chunks_mut(window.image_len());
        images.zip(winners.par_chunks(out_len).zip(gradient.par_chunks(out_len))).for_each(
            |(image, (winners, gradient))| {
                image.fill(MaybeUninit::new(0.));
                // SAFETY: just filled.
                route_to_winners(window, winners, gradient, unsafe { image.assume_init_mut() });
            },
        )
    };
    // SAFETY: the result is whole images, and each is filled.
    unsafe { written(window.len(), write) }
}

vectorised! {
    pub(crate) fn route_to_winners<'a>(_, window: Window, winners: &'a [u8], gradient: &'a [f32], image: &'a mut [f32]) {
        let channels = window.channels;
        let pixels = winners.chunks_exact(channels).zip(gradient.chunks_exact(channels));
        for (pixel, (winners, gradient)) in pixels.enumerate() {
            let mut place = 0u32;
            for y in window.covered(pixel / window.out_width(), window.height) {
                for x in window.covered(pixel % window.out_width(), window.width) {
                    let targets = &mut image[(y * window.width + x) * channels..][..channels];
                    for ((target, &winner), &gradient) in targets.iter_mut().zip(winners).zip(gradient) {
                        *target += if u32::from(winner) == place { gradient } else { 0. };
                    }
                    place += 1;
                }
            }
        }
    }
}

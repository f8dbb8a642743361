//! Max pooling. Padding never wins, and the first of equal values does, as in PyTorch.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use crate::{
    Window,
    buffer::{Output, written},
    simd::vectorised,
};

pub fn max_pool(window: Window, input: &[f32]) -> Vec<f32> {
    pool(window, input, None)
}

/// Also gives, for [`max_pool_gradient`], which value won: its place among those of its window within the image.
pub fn max_pool_with_winners(window: Window, input: &[f32]) -> (Vec<f32>, Vec<u8>) {
    assert!(window.kernel <= 16, "a winner's place must fit a byte");
    let mut winners = vec![0; window.out_pixels() * window.channels];
    (pool(window, input, Some(&mut winners)), winners)
}

#[allow(unsafe_code)]
fn pool(window: Window, input: &[f32], winners: Option<&mut [u8]>) -> Vec<f32> {
    assert_eq!(input.len(), window.len());
    let row_len = window.out_width() * window.channels;
    let write = |output: &mut Output| {
        let rows = output.par_chunks_mut(row_len).enumerate();
        match winners {
            Some(winners) => rows
                .zip(winners.par_chunks_mut(row_len))
                .for_each(|((row, output), winners)| pool_row(window, input, row, output, Some(winners))),
            None => rows.for_each(|(row, output)| pool_row(window, input, row, output, None)),
        }
    };
    // SAFETY: the output is whole rows, and `pool_row` writes every channel of every pixel of one.
    unsafe { written(window.out_pixels() * window.channels, write) }
}

vectorised! {
    fn pool_row<'a>(
        _,
        window: Window,
        input: &'a [f32],
        row: usize,
        output: &'a mut Output,
        winners: Option<&'a mut [u8]>,
    ) {
        let (channels, mut winners) = (window.channels, winners);
        let image = &input[row / window.out_height() * window.image_len()..];
        let (mut best, mut places) = (vec![0.; channels], vec![0u32; channels]);
        for (x, output) in output.chunks_exact_mut(channels).enumerate() {
            best.fill(f32::NEG_INFINITY);
            let mut place = 0;
            for y in window.covered(row % window.out_height(), window.height) {
                for x in window.covered(x, window.width) {
                    let pixel = &image[(y * window.width + x) * channels..][..channels];
                    if winners.is_some() {
                        for ((winner, best), value) in places.iter_mut().zip(&best).zip(pixel) {
                            *winner = if value > best { place } else { *winner };
                        }
                    }
                    for (best, &value) in best.iter_mut().zip(pixel) {
                        *best = if value > *best { value } else { *best };
                    }
                    place += 1;
                }
            }
            output.write_copy_of_slice(&best);
            if let Some(winners) = &mut winners {
                winners[x * channels..].iter_mut().zip(&places).for_each(|(winner, &place)| *winner = place as u8);
            }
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
    fn route_to_winners<'a>(_, window: Window, winners: &'a [u8], gradient: &'a [f32], image: &'a mut [f32]) {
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

//! Max pooling. As in PyTorch, padding is ignored and a tie goes to the first value.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use crate::{
    Window,
    buffer::{Output, build_uninit},
    simd::vectorised,
};

pub fn max_pool(window: Window, input: &[f32]) -> Vec<f32> {
    pool(window, input, &vec![1.; window.channels], None)
}

/// Also gives the argmax of each window, for [`max_pool_gradient`]. It counts row by row through the part of the window
/// that lies inside the image.
pub fn max_pool_with_argmax(window: Window, input: &[f32]) -> (Vec<f32>, Vec<u8>) {
    signed_max_pool(window, input, &vec![1.; window.channels])
}

/// Like [`max_pool_with_argmax`], but takes the minimum in the channels whose sign is -1.
pub(crate) fn signed_max_pool(window: Window, input: &[f32], signs: &[f32]) -> (Vec<f32>, Vec<u8>) {
    assert!(window.kernel <= 16, "an argmax must fit in a byte");
    let mut argmax = vec![0; window.out_pixels() * window.channels];
    (pool(window, input, signs, Some(&mut argmax)), argmax)
}

#[allow(unsafe_code)]
fn pool(window: Window, input: &[f32], signs: &[f32], argmax: Option<&mut [u8]>) -> Vec<f32> {
    assert!(input.len() == window.len() && signs.len() == window.channels);
    let row_len = window.out_width() * window.channels;
    let write = |output: &mut Output| {
        let rows = output.par_chunks_mut(row_len).enumerate();
        match argmax {
            Some(argmax) => rows
                .zip(argmax.par_chunks_mut(row_len))
                .for_each(|((row, output), argmax)| pool_row(window, input, signs, row, output, Some(argmax))),
            None => rows.for_each(|(row, output)| pool_row(window, input, signs, row, output, None)),
        }
    };
    // SAFETY: the output is whole rows, and `pool_row` writes every channel of every pixel of one.
    unsafe { build_uninit(window.out_pixels() * window.channels, write) }
}

/// The maximum and argmax of one window in `LANES` channels, which are few enough to stay in registers.
#[inline(always)]
fn window_max<const LANES: usize>(
    window: Window,
    image: &[f32],
    signs: &[f32],
    (y, x): (usize, usize),
) -> ([f32; LANES], [u8; LANES]) {
    let mut best = [f32::NEG_INFINITY; LANES];
    let mut indices = [0u32; LANES];
    let mut index = 0;
    let signs = &signs[..LANES];
    for y in window.covered(y, window.height) {
        for x in window.covered(x, window.width) {
            let pixel = &image[(y * window.width + x) * window.channels..][..LANES];
            for lane in 0..LANES {
                let value = pixel[lane] * signs[lane];
                indices[lane] = if value > best[lane] { index } else { indices[lane] };
                best[lane] = if value > best[lane] { value } else { best[lane] };
            }
            index += 1;
        }
    }
    let mut narrow = [0; LANES];
    for lane in 0..LANES {
        best[lane] *= signs[lane];
        narrow[lane] = indices[lane] as u8;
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
        argmax: Option<&'a mut [u8]>,
    ) {
        let channels = window.channels;
        let y = row % window.out_height();
        let mut argmax = argmax;
        let image = &input[row / window.out_height() * window.image_len()..];
        for x in 0..window.out_width() {
            let mut first = 0;
            macro_rules! in_runs {
                ($($lanes:literal)*) => {$(
                    while channels - first >= $lanes {
                        let (best, indices) = window_max::<$lanes>(window, &image[first..], &signs[first..], (y, x));
                        output[x * channels + first..][..$lanes].write_copy_of_slice(&best);
                        if let Some(argmax) = &mut argmax {
                            argmax[x * channels + first..][..$lanes].copy_from_slice(&indices);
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
pub fn max_pool_gradient(window: Window, argmax: &[u8], gradient: &[f32]) -> Vec<f32> {
    assert!(gradient.len() == window.out_pixels() * window.channels && argmax.len() == gradient.len());
    let out_len = gradient.len() / window.batch;
    let write = |result: &mut Output| {
        let images = result.par_chunks_mut(window.image_len());
        images.zip(argmax.par_chunks(out_len).zip(gradient.par_chunks(out_len))).for_each(
            |(image, (argmax, gradient))| {
                image.fill(MaybeUninit::new(0.));
                // SAFETY: the line above initialised the whole image.
                scatter_to_argmax(window, argmax, gradient, unsafe { image.assume_init_mut() });
            },
        )
    };
    // SAFETY: the result is whole images, and each is filled.
    unsafe { build_uninit(window.len(), write) }
}

vectorised! {
    /// Adds each pooled value's gradient to the input pixel that gave the maximum.
    pub(crate) fn scatter_to_argmax<'a>(_, window: Window, argmax: &'a [u8], gradient: &'a [f32], image: &'a mut [f32]) {
        let channels = window.channels;
        let pixels = argmax.chunks_exact(channels).zip(gradient.chunks_exact(channels));
        for (pixel, (argmax, gradient)) in pixels.enumerate() {
            let mut index = 0u32;
            for y in window.covered(pixel / window.out_width(), window.height) {
                for x in window.covered(pixel % window.out_width(), window.width) {
                    let targets = &mut image[(y * window.width + x) * channels..][..channels];
                    for ((target, &chosen), &gradient) in targets.iter_mut().zip(argmax).zip(gradient) {
                        *target += if u32::from(chosen) == index { gradient } else { 0. };
                    }
                    index += 1;
                }
            }
        }
    }
}

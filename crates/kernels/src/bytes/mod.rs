//! Inference in 8-bit integers, for processors that multiply four pairs of bytes in the time of one pair of floats.

mod dot;
mod filters;

use std::sync::Arc;

pub use dot::has_byte_products;
pub use filters::ByteFilters;
use rayon::prelude::*;

use crate::{Window, buffer::bytes_in_parts, gemm::PANEL, simd::vectorised};

/// A job has at least this many pixels, so that each panel of weights is used often once fetched.
const JOB_PIXELS: usize = 432;
/// Bytes that one product takes of each side.
const QUAD: usize = 4;
/// Adding this rounds a small number, and leaves it in the lowest bits. Unlike `round` and `as`, it vectorises.
const ROUNDER: f32 = 12_582_912.;

/// What a channel's bytes stand for: `(byte - zero) * step`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    pub zero: f32,
    pub step: f32,
}

impl Levels {
    /// For values from 0 to `most`, as after a ReLU, or else from `-most` to `most`.
    pub fn reaching(most: f32, relu: bool) -> Self {
        let zero = if relu { 0. } else { 128. };
        Self { zero, step: most / (255. - zero) }
    }
}

/// A channels-last batch in bytes. Each image has a border that stands for zero, so no window needs a copy.
pub struct ByteMaps {
    bytes: Vec<u8>,
    shape: [usize; 4],
    border: usize,
    levels: Arc<[Levels]>,
}

/// A row of an image, and where its pixels start among some rows of the bytes.
struct Row {
    start: usize,
    image: usize,
    y: usize,
}

impl ByteMaps {
    /// `write` gets the offset of some whole rows, their bytes zeroed, and those of them that are not border.
    fn written(
        shape @ [batch, height, width, channels]: [usize; 4],
        border: usize,
        levels: Arc<[Levels]>,
        write: impl Fn(usize, &mut [u8], &[Row]) + Sync,
    ) -> Self {
        assert_eq!(levels.len(), channels);
        let (each, row_len, rows) = (height + 2 * border, (width + 2 * border) * channels, JOB_PIXELS.div_ceil(width));
        // With a few bytes to spare, since the last product of a window's row may read past it.
        let bytes = bytes_in_parts(batch * each * row_len + QUAD, rows * row_len, |job, bytes| {
            let row = |(index, row): (usize, usize)| {
                let y = (row % each).wrapping_sub(border);
                (y < height).then_some(Row { start: index * row_len + border * channels, image: row / each, y })
            };
            let inside: Vec<Row> =
                (job * rows..(batch * each).min((job + 1) * rows)).enumerate().filter_map(row).collect();
            write(job * rows * row_len, bytes, &inside);
        });
        Self { bytes, shape, border, levels }
    }

    pub fn new(
        bytes: &[u8],
        shape @ [_, height, width, channels]: [usize; 4],
        border: usize,
        levels: Arc<[Levels]>,
    ) -> Self {
        assert_eq!(bytes.len(), shape.iter().product::<usize>());
        let zeros: Vec<u8> = levels.iter().map(|levels| levels.zero.round() as u8).collect();
        let (zeros, inner) = (zeros.repeat(width + 2 * border), width * channels);
        Self::written(shape, border, levels, |_, target, rows| {
            target.chunks_exact_mut(zeros.len()).for_each(|row| row.copy_from_slice(&zeros));
            for Row { start, image, y } in rows {
                target[*start..][..inner].copy_from_slice(&bytes[(image * height + y) * inner..][..inner]);
            }
        })
    }

    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    pub fn levels(&self) -> &[Levels] {
        &self.levels
    }

    fn row_len(&self) -> usize {
        (self.shape[2] + 2 * self.border) * self.shape[3]
    }

    /// Where the first window of a row of the output starts.
    fn row_start(&self, Window { height, channels, stride, padding, .. }: Window, image: usize, y: usize) -> usize {
        let spare = self.border - padding;
        (image * (height + 2 * self.border) + y * stride + spare) * self.row_len() + spare * channels
    }

    fn check(&self, window: Window) {
        assert!(window.shape() == self.shape && window.padding <= self.border, "the window does not suit these maps");
    }

    pub fn floats(&self) -> Vec<f32> {
        let [batch, height, width, channels] = self.shape;
        let (each, mut floats) = (Window::new(self.shape, 1, 1, 0), vec![0.; batch * height * width * channels]);
        let (zeros, steps): (Vec<f32>, Vec<f32>) = self.levels.iter().map(|levels| (levels.zero, levels.step)).unzip();
        floats.par_chunks_mut(width * channels).enumerate().with_min_len(32).for_each(|(row, floats)| {
            widen(&self.bytes[self.row_start(each, row / height, row % height)..], &zeros, &steps, floats);
        });
        floats
    }

    /// A convolution with its bias, plus `residual`. Results are cut to the filters' levels, which is their ReLU.
    ///
    /// # Panics
    /// Without [`has_byte_products`].
    pub fn conv(&self, window: Window, filters: &ByteFilters, residual: Option<&Self>) -> Self {
        self.check(window);
        assert_eq!(filters.window, (window.kernel, window.channels));
        let shape @ [_, _, width, channels] = window.out_shape(filters.levels.len());
        assert!(residual.is_none_or(|residual| (residual.shape, residual.border) == (shape, 1)));
        let windows = dot::Windows { bytes: &self.bytes, kernel: window.kernel, row_len: self.row_len() };
        Self::written(shape, 1, filters.levels.clone(), |offset, output, rows| {
            let mut pixels = Vec::with_capacity(rows.len() * width);
            for &Row { start, image, y } in rows {
                let from = self.row_start(window, image, y);
                pixels.extend((0..width).map(|x| (from + x * window.stride * window.channels, start + x * channels)));
            }
            let residual = residual.map(|residual| &residual.bytes[offset..]);
            for (index, panel) in filters.panels.iter().enumerate() {
                dot::convolve(windows, &pixels, panel, index * PANEL, residual, output);
            }
        })
    }

    /// For maps that a ReLU made, where the border's zeros never win.
    pub fn max_pool(&self, window: Window) -> Self {
        self.check(window);
        assert!(window.channels.is_multiple_of(PANEL) && self.levels.iter().all(|levels| levels.zero == 0.));
        Self::written(window.out_shape(window.channels), 1, self.levels.clone(), |_, output, rows| {
            for &Row { start, image, y } in rows {
                let output = &mut output[start..][..window.out_width() * window.channels];
                pool_row(window, &self.bytes[self.row_start(window, image, y)..], self.row_len(), output);
            }
        })
    }
}

vectorised! {
    fn widen<'a>(_, bytes: &'a [u8], zeros: &'a [f32], steps: &'a [f32], floats: &'a mut [f32]) {
        for (floats, bytes) in floats.chunks_exact_mut(zeros.len()).zip(bytes.chunks_exact(zeros.len())) {
            for ((float, &byte), (zero, step)) in floats.iter_mut().zip(bytes).zip(zeros.iter().zip(steps)) {
                *float = (f32::from(byte) - zero) * step;
            }
        }
    }
}

vectorised! {
    fn pool_row<'a>(_, window: Window, input: &'a [u8], row_len: usize, output: &'a mut [u8]) {
        for (x, output) in output.chunks_exact_mut(window.channels).enumerate() {
            for (panel, output) in output.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                let mut best = [0; PANEL];
                for y in 0..window.kernel {
                    for x in x * window.stride..x * window.stride + window.kernel {
                        let values = &input[y * row_len + x * window.channels + panel * PANEL..][..PANEL];
                        best.iter_mut().zip(values).for_each(|(best, &value)| *best = value.max(*best));
                    }
                }
                *output = best;
            }
        }
    }
}

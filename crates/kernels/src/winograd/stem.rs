//! ResNet's first convolution, 7×7 at stride 2, with Winograd's method down the rows only.
//!
//! The even and the odd rows of the kernel act as two filters of four taps at stride 1. F(3, 4) then gives three rows
//! of output for about half the multiplications. With only three input channels, also transforming along the rows would
//! cost more than it saved.

use rayon::prelude::*;
use rten_simd::ops::BitOps;

use super::matrices::{FilterTransform, InputTransform, InverseTransform, Matrix};
use crate::{
    Conv, Epilogue, Window,
    buffer::{Output, Scratch},
    direct::{copy_panel, write_panel},
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply, strided_offsets},
    simd::{MAX_LANES, vectorised},
};

/// Rows of output made at once.
pub(crate) const ROWS: usize = 3;
const KERNEL: usize = 7;
/// Pixels multiplied at once. Their six products fit in the L1 cache.
const BLOCK: usize = 24;

pub(crate) fn suits(shape: Conv) -> bool {
    (shape.input.kernel, shape.input.stride) == (KERNEL, 2) && shape.outputs.is_multiple_of(MAX_LANES)
}

/// For each of Winograd's six points, packs the filter of the even rows and then that of the odd rows.
pub(crate) fn pack(shape: Conv, weights: &[f32]) -> Panels {
    let run = KERNEL * shape.input.channels;
    Panels::new(
        shape.outputs,
        |width| 12 * run * width,
        |first, width, packed| {
            let mut taps = vec![0.; 8 * run * width];
            copy_panel(weights, shape.outputs, first, width, &mut taps);
            transform_filters(&taps, packed);
        },
    )
}

vectorised! {
    fn transform_filters<'a>(ops, taps: &'a [f32], packed: &'a mut [f32]) {
        let pair = taps.len() / 4;
        for index in (0..pair).step_by(ops.len()) {
            let mut column = [ops.zero(); 4];
            for (row, value) in column.iter_mut().enumerate() {
                *value = ops.load(&taps[row * pair + index..]);
            }
            for (point, value) in FilterTransform::apply(ops, column).into_iter().enumerate() {
                ops.store(value, &mut packed[point * pair + index..]);
            }
        }
    }
}

/// Output rows per job.
const JOB_ROWS: usize = 16 * ROWS;

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, epilogue: Epilogue, output: &mut Output) {
    let width = shape.input.out_width();
    let outputs = shape.outputs;
    let row_len = width * outputs;
    let image_len = shape.input.out_height() * width * outputs;
    let images = output.par_chunks_mut(image_len).zip(input.par_chunks(shape.input.image_len())).enumerate();
    images.for_each(|(index, (output, image))| {
        output.par_chunks_mut(JOB_ROWS * row_len).enumerate().for_each(|(job, output)| {
            let mut stem = Stem::new(shape.input, image);
            let mut sums = Scratch::new(ROWS * width * PANEL);
            for (top, output) in (job * JOB_ROWS..).step_by(ROWS).zip(output.chunks_mut(ROWS * row_len)) {
                for (first, panel) in weights.iter() {
                    let mut rows = sums.chunks_mut(width * panel.width);
                    stem.rows(top, panel, std::array::from_fn(|_| rows.next().expect("there is room for each row")));
                    let epilogue = epilogue.skip(index * image_len + top * row_len);
                    write_panel(Panel { values: &sums, ..panel }, first, outputs, epilogue, output);
                }
            }
        });
    });
}

/// Makes the rows of one image's output, three at a time.
pub(crate) struct Stem<'a> {
    window: Window,
    image: &'a [f32],
    /// Twelve padded rows: for each of the six points, the transform of the even input rows and that of the odd ones.
    transformed: Scratch,
    products: Scratch,
    zeros: Vec<f32>,
    starts: Vec<usize>,
    depth: Vec<usize>,
}

impl<'a> Stem<'a> {
    pub fn new(window: Window, image: &'a [f32]) -> Self {
        let row_len = (window.width + 2 * window.padding) * window.channels + MAX_LANES;
        let run = KERNEL * window.channels;
        let mut transformed = Scratch::new(12 * row_len);
        transformed.fill(0.);
        let zeros = vec![0.; window.width * window.channels];
        let depth = (0..run).chain(row_len..row_len + run).collect();
        Self {
            window,
            image,
            transformed,
            products: Scratch::new(6 * BLOCK * PANEL),
            zeros,
            starts: strided_offsets(window.out_width(), 2 * window.channels),
            depth,
        }
    }

    /// Writes the panel's channels of output rows `top` to `top + 2`.
    pub fn rows(&mut self, top: usize, weights: Panel, mut rows: [&mut [f32]; ROWS]) {
        let Window { height, padding, channels, .. } = self.window;
        let row_len = self.transformed.len() / 12;
        for phase in 0..2 {
            let row = |index: usize| Some((2 * (top + index) + phase).wrapping_sub(padding)).filter(|&y| y < height);
            let sources = std::array::from_fn(|index| {
                row(index).map_or(&self.zeros[..], |y| &self.image[y * self.zeros.len()..][..self.zeros.len()])
            });
            transform_rows(sources, 2 * row_len, &mut self.transformed[phase * row_len + padding * channels..]);
        }
        for (block, starts) in self.starts.chunks(BLOCK).enumerate() {
            for (point, product) in self.products.chunks_mut(BLOCK * PANEL).enumerate() {
                // The last point uses only a filter's fourth tap, and the odd rows have just three.
                let depth = &self.depth[..self.depth.len() / if point == 5 { 2 } else { 1 }];
                let filters = Panel { values: &weights.values[point * self.depth.len() * weights.width..], ..weights };
                multiply(
                    Gathered { values: &self.transformed[2 * point * row_len..], rows: starts, depth },
                    filters,
                    product,
                    Store::Replace,
                );
            }
            inverse_transform_rows(
                &self.products,
                rows.each_mut().map(|row| &mut row[block * BLOCK * weights.width..][..starts.len() * weights.width]),
            );
        }
    }
}

vectorised! {
    /// The last vector writes zeros past the end of a row. That is harmless, because the padding there is zero.
    fn transform_rows<'a>(ops, rows: [&'a [f32]; 6], stride: usize, transformed: &'a mut [f32]) {
        for index in (0..rows[0].len()).step_by(ops.len()) {
            let mut column = [ops.zero(); 6];
            for (value, row) in column.iter_mut().zip(rows) {
                let rest = &row[index..];
                *value = if rest.len() >= ops.len() { ops.load(rest) } else { ops.load_pad(rest).0 };
            }
            let column = InputTransform::apply(ops, column);
            for (point, &value) in column.iter().enumerate() {
                ops.store(value, &mut transformed[point * stride + index..]);
            }
        }
    }
}

vectorised! {
    fn inverse_transform_rows<'a>(ops, products: &'a [f32], rows: [&'a mut [f32]; ROWS]) {
        let mut rows = rows;
        for index in (0..rows[0].len()).step_by(ops.len()) {
            let mut points = [ops.zero(); 6];
            for (point, value) in points.iter_mut().enumerate() {
                *value = ops.load(&products[point * BLOCK * PANEL + index..]);
            }
            let values: [_; ROWS] = InverseTransform::apply(ops, points);
            for (row, &value) in rows.iter_mut().zip(&values) {
                ops.store(value, &mut row[index..]);
            }
        }
    }
}

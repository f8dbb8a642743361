//! Convolution of any shape, as a product of the input's windows with the weights.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    Conv, Epilogue, Window,
    buffer::{Output, Scratch},
    epilogue::lower_bound,
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply, panel_columns, strided_offsets, transpose},
    gradient_parts::{GradientPart, sum_parts},
    simd::vectorised,
};

/// Pixels multiplied at once. Their results fit in the L1 cache.
const BLOCK: usize = 48;
/// A job is a band of rows with at least this many output pixels, so that each panel of weights is reused often.
const BAND_PIXELS: usize = 192;
/// The weight gradient is summed in about this many independent parts.
const GRADIENT_PARTS: usize = 16;

/// Cuts a row-major matrix into panels.
pub(crate) fn pack(matrix: &[f32], columns: usize) -> Panels {
    let rows = matrix.len() / columns;
    Panels::new(columns, |width| rows * width, |first, width, panel| copy_panel(matrix, columns, first, width, panel))
}

/// Copies `width` columns of a row-major matrix, from column `first` on. Columns past its end become zeros.
pub(crate) fn copy_panel(matrix: &[f32], columns: usize, first: usize, width: usize, panel: &mut [f32]) {
    let used = width.min(columns - first);
    for (target, row) in panel.chunks_exact_mut(width).zip(matrix.chunks_exact(columns)) {
        // A copy of constant length compiles to a few instructions instead of a call to `memcpy`.
        match (target.first_chunk_mut::<PANEL>(), row[first..].first_chunk()) {
            (Some(target), Some(row)) => *target = *row,
            _ => {
                target[..used].copy_from_slice(&row[first..first + used]);
                target[used..].fill(0.);
            }
        }
    }
}

fn band_rows(window: Window) -> usize {
    BAND_PIXELS.div_ceil(window.out_width())
}

fn padded_row_len(window: Window) -> usize {
    (window.width + 2 * window.padding) * window.channels
}

/// For each weight, the offset of its input value from the start of a window in the padded input.
fn tap_offsets(window: Window) -> Vec<usize> {
    let run = window.kernel * window.channels;
    (0..window.kernel).flat_map(|row| (0..run).map(move |index| row * padded_row_len(window) + index)).collect()
}

/// Calls `visit` with the zero-padded input under some output rows, and with the index at which each window starts in
/// it. Rows are numbered across the whole batch.
fn with_band(window: Window, input: &[f32], rows: Range<usize>, visit: impl FnOnce(&[f32], &[usize])) {
    let padded_height = window.height + 2 * window.padding;
    let row_len = padded_row_len(window);
    let top_of = |row: usize| row / window.out_height() * padded_height + row % window.out_height() * window.stride;
    let (top, bottom) = (top_of(rows.start), top_of(rows.end - 1) + window.kernel);
    let mut starts = Vec::with_capacity(rows.len() * window.out_width());
    for row_start in rows.map(|row| (top_of(row) - top) * row_len) {
        starts.extend((0..window.out_width()).map(|x| row_start + x * window.stride * window.channels));
    }
    if window.padding == 0 {
        return visit(&input[top * row_len..], &starts);
    }
    let margin = window.padding * window.channels;
    let inner = window.width * window.channels;
    let mut band = Scratch::new((bottom - top) * row_len);
    for (row, target) in (top..).zip(band.chunks_exact_mut(row_len)) {
        let y = (row % padded_height).wrapping_sub(window.padding);
        if y < window.height {
            target[..margin].fill(0.);
            target[margin..][..inner]
                .copy_from_slice(&input[(row / padded_height * window.height + y) * inner..][..inner]);
            target[margin + inner..].fill(0.);
        } else {
            target.fill(0.);
        }
    }
    visit(&band, &starts)
}

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, epilogue: Epilogue, output: &mut Output) {
    let rows = band_rows(shape.input);
    let row_len = shape.input.out_width() * shape.outputs;
    let taps = tap_offsets(shape.input);
    output.par_chunks_mut(rows * row_len).enumerate().for_each(|(band, output)| {
        let first_row = band * rows;
        let mut sums = Scratch::new(BLOCK * PANEL);
        with_band(shape.input, input, first_row..first_row + output.len() / row_len, |values, starts| {
            for (first, panel) in weights.iter() {
                let blocks = starts.chunks(BLOCK).zip(output.chunks_mut(BLOCK * shape.outputs));
                for (block, (starts, output)) in blocks.enumerate() {
                    multiply(Gathered { values, rows: starts, depth: &taps }, panel, &mut sums, Store::Replace);
                    let epilogue = epilogue.skip(first_row * row_len + block * BLOCK * shape.outputs);
                    write_panel(Panel { values: &sums, width: panel.width }, first, shape.outputs, epilogue, output);
                }
            }
        });
    });
}

vectorised! {
    /// Applies the epilogue to a panel of sums, and writes it to the output's channels from `first` on.
    pub(crate) fn write_panel<'a>(
        _,
        sums: Panel<'a>,
        first: usize,
        channels: usize,
        epilogue: Epilogue<'a>,
        output: &'a mut Output,
    ) {
        const ZEROS: &[f32] = &[0.; PANEL];
        let used = sums.width.min(channels - first);
        let minimum = lower_bound(epilogue.relu);
        let bias = epilogue.bias.map_or(ZEROS, |bias| &bias[first..]);
        for (pixel, output) in output.chunks_exact_mut(channels).enumerate() {
            let residual = epilogue.residual.map_or(ZEROS, |residual| &residual[pixel * channels + first..]);
            let terms = sums.values[pixel * sums.width..][..used].iter().zip(&bias[..used]).zip(&residual[..used]);
            for (output, ((sum, bias), residual)) in output[first..][..used].iter_mut().zip(terms) {
                let value = sum + bias + residual;
                output.write(if value < minimum { minimum } else { value });
            }
        }
    }
}

pub(crate) fn input_gradient(shape: Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let window = shape.input;
    let outputs = shape.outputs;
    let inputs = window.channels;
    let pixels = window.out_height() * window.out_width();
    let taps: Vec<Panels> = (weights.par_chunks(inputs * outputs))
        .map(|tap| {
            let mut transposed = vec![0.; tap.len()];
            transpose(tap, outputs, &mut transposed);
            pack(&transposed, inputs)
        })
        .collect();
    let rows = strided_offsets(BLOCK, outputs);
    let depth = strided_offsets(outputs, 1);
    let images = BLOCK.div_ceil(pixels);
    let mut result = vec![0.; window.len()];
    let jobs = result.par_chunks_mut(images * window.image_len()).zip(gradient.par_chunks(images * pixels * outputs));
    jobs.for_each(|(result, gradient)| {
        let mut sums = Scratch::new(BLOCK * PANEL);
        for (block, values) in gradient.chunks(BLOCK * outputs).enumerate() {
            let gradient = Gathered { values, rows: &rows[..values.len() / outputs], depth: &depth };
            let positions: Vec<_> = (block * BLOCK..block * BLOCK + gradient.rows.len())
                .map(|pixel| (pixel / pixels, pixel % pixels / window.out_width(), pixel % window.out_width()))
                .collect();
            for (tap, panels) in taps.iter().enumerate() {
                let tap = (tap / window.kernel, tap % window.kernel);
                for (first, panel) in panels.iter() {
                    multiply(gradient, panel, &mut sums, Store::Replace);
                    add_at_tap(window, &positions, tap, Panel { values: &sums, width: panel.width }, first, result);
                }
            }
        }
    });
    result
}

vectorised! {
    /// Adds each row of `sums` to the input pixel under one tap (kernel position) of a window. `positions` holds each
    /// window's image, y and x.
    fn add_at_tap<'a>(
        _,
        window: Window,
        positions: &'a [(usize, usize, usize)],
        tap: (usize, usize),
        sums: Panel<'a>,
        first: usize,
        result: &'a mut [f32],
    ) {
        for (&(image, y, x), sums) in positions.iter().zip(sums.values.chunks_exact(sums.width)) {
            let y = (y * window.stride + tap.0).wrapping_sub(window.padding);
            let x = (x * window.stride + tap.1).wrapping_sub(window.padding);
            if y < window.height && x < window.width {
                let pixel = ((image * window.height + y) * window.width + x) * window.channels;
                for (target, sum) in result[pixel..][first..window.channels].iter_mut().zip(sums) {
                    *target += sum;
                }
            }
        }
    }
}

pub(crate) fn weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let window = shape.input;
    let taps = tap_offsets(shape.input);
    let all_rows = window.batch * window.out_height();
    let band = band_rows(window);
    let row_len = window.out_width() * shape.outputs;
    let part_rows = all_rows.div_ceil(GRADIENT_PARTS.div_ceil(shape.outputs.div_ceil(PANEL))).next_multiple_of(band);
    let jobs: Vec<_> = ((0..all_rows).step_by(part_rows))
        .flat_map(|start| panel_columns(shape.outputs).map(move |panel| (start, panel)))
        .collect();
    let parts = jobs.into_par_iter().map(|(start, (first_output, width))| {
        let mut sums = Scratch::new(taps.len() * width);
        let mut panel = Scratch::new(band * window.out_width() * width);
        for top in (start..all_rows.min(start + part_rows)).step_by(band) {
            let bottom = all_rows.min(top + band);
            copy_panel(&gradient[top * row_len..bottom * row_len], shape.outputs, first_output, width, &mut panel);
            with_band(window, input, top..bottom, |values, starts| {
                let windows = Gathered { values, rows: &taps, depth: starts };
                multiply(windows, Panel { values: &panel, width }, &mut sums, Store::summing(top == start));
            });
        }
        GradientPart { inputs: 0..window.channels, first_output, width, values: sums.to_vec() }
    });
    sum_parts(shape, &parts.collect::<Vec<_>>())
}

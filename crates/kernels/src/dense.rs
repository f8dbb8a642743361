//! Convolutions that are one plain matrix product: kernels of 1, and windows that cover their whole input.

use rayon::prelude::*;

use crate::{
    Conv, Epilogue, Window,
    buffer::{Output, Scratch, build_uninit},
    direct::{copy_panel, write_panel},
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply, multiply_prefetching, strided_offsets, transpose},
    prefetch::Prefetcher,
};

/// Rows multiplied at once. Their results fit in the L1 cache.
const BLOCK: usize = 48;
/// Terms summed at once, so that the parts of the input and of the panel that they use stay in the L2 cache.
const DEPTH: usize = 512;
/// This many weights stay in the L2 cache. More are streamed from memory, so a job then takes more rows.
const CACHED_WEIGHTS: usize = 128 * 1024;
/// The most rows in a job when the weights are streamed.
const MOST_BAND: usize = 4 * BLOCK;
/// A job of the weight gradient covers about this many inputs.
const GRADIENT_INPUTS: usize = 192;
/// The weight gradient is summed over this many pixels at once.
const GRADIENT_PIXELS: usize = 256;

pub(crate) fn suits(Conv { input, .. }: Conv) -> bool {
    input.padding == 0 && (input.kernel == 1 || (input.height, input.width) == (input.kernel, input.kernel))
}

/// Whether the gradients are plain matrix products too. The windows must tile the input exactly, so that the input is
/// itself the matrix, and be deep enough to be split into several jobs.
pub(crate) fn suits_gradients(shape: Conv) -> bool {
    suits(shape) && shape.input.out_pixels() * shape.depth() == shape.input.len() && shape.depth() >= 2 * PANEL
}

/// The index in the input at which an output pixel's window starts.
fn window_start(window: Window, pixel: usize) -> usize {
    let row = pixel / window.out_width();
    let x = pixel % window.out_width();
    let image = row / window.out_height();
    let y = row % window.out_height();
    image * window.image_len() + (y * window.width + x) * window.stride * window.channels
}

/// The rows per job: about `most`, a multiple of the six rows of a register block, and chosen so that all threads get
/// equally many jobs.
fn rows_per_job(rows: usize, most: usize) -> usize {
    rows.div_ceil(rows.div_ceil(most).next_multiple_of(rayon::current_num_threads())).next_multiple_of(6)
}

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, epilogue: Epilogue, output: &mut Output) {
    let depth = shape.depth();
    let outputs = shape.outputs;
    let is_streamed = depth * outputs > CACHED_WEIGHTS;
    let band = rows_per_job(shape.input.out_pixels(), if is_streamed { MOST_BAND } else { BLOCK });
    let terms = strided_offsets(DEPTH.min(depth), 1);
    let panels = weights.iter().collect::<Vec<_>>();
    let is_deep = depth > DEPTH;
    output.par_chunks_mut(band * outputs).enumerate().for_each(|(job, output)| {
        let first_row = job * band;
        let rows = output.len() / outputs;
        let epilogue = epilogue.skip(first_row * outputs);
        let starts: Vec<usize> = (first_row..first_row + rows).map(|pixel| window_start(shape.input, pixel)).collect();
        let mut sums = Scratch::new(if is_deep { panels.len() * rows } else { BLOCK } * PANEL);
        let mut prefetcher = Prefetcher::default();
        if !is_streamed {
            prefetcher.add(input.as_ptr().wrapping_add(window_start(shape.input, first_row + rows)), rows * depth);
        }
        for from in (0..depth).step_by(DEPTH) {
            let to = depth.min(from + DEPTH);
            if to < depth {
                let next = |start: &usize| input.as_ptr().wrapping_add(start + to);
                starts.iter().rev().for_each(|start| prefetcher.add(next(start), DEPTH.min(depth - to)));
            } else if !is_streamed || depth < DEPTH {
                prefetcher.add(output.as_ptr().cast(), output.len());
                if let Some(residual) = epilogue.residual {
                    prefetcher.add(residual.as_ptr(), output.len());
                }
            }
            for (index, &(first, Panel { values, width })) in panels.iter().enumerate() {
                if is_streamed {
                    let (next, from) = panels.get(index + 1).map_or((panels[0].1, to % depth), |next| (next.1, from));
                    prefetcher.add(next.values[from * next.width..].as_ptr(), terms.len() * next.width);
                }
                let panel = Panel { values: &values[from * width..], width };
                for (block, starts) in starts.chunks(BLOCK).enumerate() {
                    let sums = &mut sums[if is_deep { (index * rows + block * BLOCK) * PANEL } else { 0 }..];
                    let windows = Gathered { values: &input[from..], rows: starts, depth: &terms[..to - from] };
                    multiply_prefetching(windows, panel, sums, Store::summing(from == 0), &mut prefetcher);
                    if to == depth {
                        let at = block * BLOCK * outputs;
                        let output = &mut output[at..][..starts.len() * outputs];
                        write_panel(Panel { values: sums, width }, first, outputs, epilogue.skip(at), output);
                    }
                }
            }
        }
    });
}

#[allow(unsafe_code)]
pub(crate) fn input_gradient(shape: Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let depth = shape.depth();
    let outputs = shape.outputs;
    let fill = |first: usize, width: usize, panel: &mut [f32]| {
        let mut rows = Scratch::new(width * outputs);
        let given = &weights[first * outputs..depth.min(first + width) * outputs];
        let (used, unused) = rows.split_at_mut(given.len());
        used.copy_from_slice(given);
        unused.fill(0.);
        transpose(&rows, outputs, panel);
    };
    let transposed = Panels::new(depth, |width| outputs * width, fill);
    let reverse = Conv { input: Window::new([shape.input.out_pixels(), 1, 1, outputs], 1, 1, 0), outputs: depth };
    // SAFETY: `forward` cuts the output into rows, and writes every panel of channels of each.
    unsafe {
        build_uninit(shape.input.len(), |output| forward(reverse, gradient, &transposed, Epilogue::default(), output))
    }
}

#[allow(unsafe_code)]
pub(crate) fn weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let depth = shape.depth();
    let outputs = shape.outputs;
    let pixels = shape.input.out_pixels();
    let fill = |first, width, panel: &mut [f32]| copy_panel(gradient, outputs, first, width, panel);
    let panels = Panels::new(outputs, |width| pixels * width, fill);
    let band = rows_per_job(depth, GRADIENT_INPUTS);
    let job = |(job, output): (usize, &mut Output)| {
        let inputs = output.len() / outputs;
        let rows = strided_offsets(inputs, 1);
        let terms = strided_offsets(GRADIENT_PIXELS, inputs);
        // The rows are copied next to each other. In the input their stride is often a power of two, which would map
        // them all to the same cache sets.
        let mut copy = Scratch::new(GRADIENT_PIXELS * inputs);
        let mut sums = Scratch::new(outputs.div_ceil(PANEL) * inputs * PANEL);
        for (part, values) in input.chunks(GRADIENT_PIXELS * depth).enumerate() {
            for (copy, row) in copy.chunks_exact_mut(inputs).zip(values.chunks_exact(depth)) {
                copy.copy_from_slice(&row[job * band..][..inputs]);
            }
            let transposed = Gathered { values: &copy, rows: &rows, depth: &terms[..values.len() / depth] };
            for ((_, Panel { values, width }), sums) in panels.iter().zip(sums.chunks_exact_mut(inputs * PANEL)) {
                let panel = Panel { values: &values[part * GRADIENT_PIXELS * width..], width };
                multiply(transposed, panel, sums, Store::summing(part == 0));
            }
        }
        for ((first, Panel { width, .. }), values) in panels.iter().zip(sums.chunks_exact(inputs * PANEL)) {
            write_panel(Panel { values, width }, first, outputs, Epilogue::default(), output);
        }
    };
    // SAFETY: the jobs cut the output into rows, and write every panel of channels of each.
    unsafe { build_uninit(depth * outputs, |output| output.par_chunks_mut(band * outputs).enumerate().for_each(job)) }
}

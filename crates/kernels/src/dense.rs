//! Convolutions that are one plain matrix product: kernels of 1, and windows that cover their whole input.

use rayon::prelude::*;

use crate::{
    Conv, Finish, Window,
    buffer::{Output, Scratch, written},
    conv::transpose,
    direct::{copy_panel, write_panel},
    gemm::{Gathered, PANEL, Panel, Panels, Store, multiply, multiply_fetching, steps},
    lookahead::Lookahead,
};

/// Rows multiplied at once: their results fit the first-level cache.
const BLOCK: usize = 48;
/// Terms summed at once, so that their share of the input and of a panel stay in the second-level cache.
const DEPTH: usize = 512;
/// Weights up to this many stay in the second-level cache. More are streamed, and each fetch must serve more rows.
const CACHED_WEIGHTS: usize = 128 * 1024;
const MOST_BAND: usize = 4 * BLOCK;
/// The weight gradient is cut into jobs of this many inputs, and summed over this many pixels at once.
const GRADIENT_INPUTS: usize = 192;
const GRADIENT_PIXELS: usize = 256;

pub(crate) fn suits(Conv { input, .. }: Conv) -> bool {
    input.padding == 0 && (input.kernel == 1 || (input.height, input.width) == (input.kernel, input.kernel))
}

/// Whether the windows lie end to end, so that the input is itself the matrix. Fewer weights than that leave the
/// gradients' jobs too few.
pub(crate) fn suits_gradients(shape: Conv) -> bool {
    suits(shape) && shape.input.out_pixels() * shape.depth() == shape.input.len() && shape.depth() >= 2 * PANEL
}

/// Where an output pixel's window starts.
fn start_of(window: Window, pixel: usize) -> usize {
    let (row, x) = (pixel / window.out_width(), pixel % window.out_width());
    let (image, y) = (row / window.out_height(), row % window.out_height());
    image * window.image_len() + (y * window.width + x) * window.stride * window.channels
}

/// Rows per job: near `most`, in whole register blocks, and in as many jobs as keep all threads equally busy.
fn band_of(rows: usize, most: usize) -> usize {
    rows.div_ceil(rows.div_ceil(most).next_multiple_of(rayon::current_num_threads())).next_multiple_of(6)
}

pub(crate) fn forward(shape: Conv, input: &[f32], weights: &Panels, finish: Finish, output: &mut Output) {
    let (depth, outputs) = (shape.depth(), shape.outputs);
    let is_streamed = depth * outputs > CACHED_WEIGHTS;
    let band = band_of(shape.input.out_pixels(), if is_streamed { MOST_BAND } else { BLOCK });
    let (terms, panels) = (steps(DEPTH.min(depth), 1), weights.iter().collect::<Vec<_>>());
    let is_deep = depth > DEPTH;
    output.par_chunks_mut(band * outputs).enumerate().for_each(|(job, output)| {
        let (first_row, rows) = (job * band, output.len() / outputs);
        let finish = finish.skip(first_row * outputs);
        let starts: Vec<usize> = (first_row..first_row + rows).map(|pixel| start_of(shape.input, pixel)).collect();
        let mut sums = Scratch::new(if is_deep { panels.len() * rows } else { BLOCK } * PANEL);
        let mut ahead = Lookahead::default();
        if !is_streamed {
            ahead.add(input.as_ptr().wrapping_add(start_of(shape.input, first_row + rows)), rows * depth);
        }
        for from in (0..depth).step_by(DEPTH) {
            let to = depth.min(from + DEPTH);
            if to < depth {
                let next = |start: &usize| input.as_ptr().wrapping_add(start + to);
                starts.iter().rev().for_each(|start| ahead.add(next(start), DEPTH.min(depth - to)));
            } else if !is_streamed || depth < DEPTH {
                ahead.add(output.as_ptr().cast(), output.len());
                finish.residual.into_iter().for_each(|residual| ahead.add(residual.as_ptr(), output.len()));
            }
            for (index, &(first, Panel { values, width })) in panels.iter().enumerate() {
                if is_streamed {
                    let (next, from) = panels.get(index + 1).map_or((panels[0].1, to % depth), |next| (next.1, from));
                    ahead.add(next.values[from * next.width..].as_ptr(), terms.len() * next.width);
                }
                let panel = Panel { values: &values[from * width..], width };
                for (block, starts) in starts.chunks(BLOCK).enumerate() {
                    let sums = &mut sums[if is_deep { (index * rows + block * BLOCK) * PANEL } else { 0 }..];
                    let windows = Gathered { values: &input[from..], rows: starts, depth: &terms[..to - from] };
                    multiply_fetching(windows, panel, sums, Store::summing(from == 0), &mut ahead);
                    if to == depth {
                        let at = block * BLOCK * outputs;
                        let output = &mut output[at..][..starts.len() * outputs];
                        write_panel(Panel { values: sums, width }, first, outputs, finish.skip(at), output);
                    }
                }
            }
        }
    });
}

#[allow(unsafe_code)]
pub(crate) fn input_gradient(shape: Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (depth, outputs) = (shape.depth(), shape.outputs);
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
    unsafe { written(shape.input.len(), |output| forward(reverse, gradient, &transposed, Finish::default(), output)) }
}

#[allow(unsafe_code)]
pub(crate) fn weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (depth, outputs, pixels) = (shape.depth(), shape.outputs, shape.input.out_pixels());
    let fill = |first, width, panel: &mut [f32]| copy_panel(gradient, outputs, first, width, panel);
    let (panels, band) = (Panels::new(outputs, |width| pixels * width, fill), band_of(depth, GRADIENT_INPUTS));
    let job = |(job, output): (usize, &mut Output)| {
        let inputs = output.len() / outputs;
        // A copy whose rows are close together: the input's own are often a multiple of a cache's span apart.
        let (rows, terms, mut copy) =
            (steps(inputs, 1), steps(GRADIENT_PIXELS, inputs), Scratch::new(GRADIENT_PIXELS * inputs));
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
            write_panel(Panel { values, width }, first, outputs, Finish::default(), output);
        }
    };
    // SAFETY: the jobs cut the output into rows, and write every panel of channels of each.
    unsafe { written(depth * outputs, |output| output.par_chunks_mut(band * outputs).enumerate().for_each(job)) }
}

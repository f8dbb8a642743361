//! Adds up a weight gradient that was computed in independent parts.

use rayon::prelude::*;

use crate::Conv;

/// A partial sum of a weight gradient, of shape `[taps, inputs.len(), width]`. It covers the input channels `inputs`
/// and the output channels from `first_output` on.
pub(crate) struct GradientPart {
    pub inputs: std::ops::Range<usize>,
    pub first_output: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

/// Adds the parts in order, so that the result does not depend on the number of threads.
pub(crate) fn sum_parts(shape: Conv, parts: &[GradientPart]) -> Vec<f32> {
    let mut total = vec![0.; shape.depth() * shape.outputs];
    total.par_chunks_mut(shape.input.channels * shape.outputs).enumerate().for_each(|(tap, total)| {
        for part in parts {
            let rows = part.values[tap * part.inputs.len() * part.width..].chunks_exact(part.width);
            for (input, row) in part.inputs.clone().zip(rows) {
                let sums = &mut total[input * shape.outputs..][part.first_output..shape.outputs];
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
        }
    });
    total
}

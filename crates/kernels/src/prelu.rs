//! The parametric ReLU, with one slope for all channels.

use rayon::prelude::*;

use crate::simd::vectorised;

const BLOCK: usize = 1 << 17;

pub fn prelu(values: &mut [f32], slope: f32) {
    values.par_chunks_mut(BLOCK).for_each(|values| prelu_block(values, slope));
}

/// Turns the output's gradient into the input's in place, and returns the gradient of the slope.
pub fn prelu_gradients(input: &[f32], slope: f32, gradient: &mut [f32]) -> f32 {
    assert_eq!(input.len(), gradient.len());
    let parts = gradient.par_chunks_mut(BLOCK).zip(input.par_chunks(BLOCK)).map(|(gradient, input)| {
        let mut sums = [0.; 16];
        prelu_block_gradients(input, slope, gradient, &mut sums);
        f64::from(sums.iter().sum::<f32>())
    });
    parts.collect::<Vec<_>>().iter().sum::<f64>() as f32
}

vectorised! {
    fn prelu_block<'a>(_, values: &'a mut [f32], slope: f32) {
        for value in values {
            *value *= if *value > 0. { 1. } else { slope };
        }
    }
}

vectorised! {
    fn prelu_block_gradients<'a>(_, input: &'a [f32], slope: f32, gradient: &'a mut [f32], sums: &'a mut [f32; 16]) {
        for (gradient, input) in gradient.chunks_mut(16).zip(input.chunks(16)) {
            for ((gradient, &input), sum) in gradient.iter_mut().zip(input).zip(sums.iter_mut()) {
                *sum += *gradient * if input > 0. { 0. } else { input };
                *gradient *= if input > 0. { 1. } else { slope };
            }
        }
    }
}

/// Turns the gradient of a ReLU's output into that of its input, in place.
pub fn relu_gradient(output: &[f32], gradient: &mut [f32]) {
    assert_eq!(output.len(), gradient.len());
    gradient.par_chunks_mut(BLOCK).zip(output.par_chunks(BLOCK)).for_each(|(gradient, output)| {
        gradient.iter_mut().zip(output).for_each(|(slope, &value)| *slope = if value > 0. { *slope } else { 0. });
    });
}

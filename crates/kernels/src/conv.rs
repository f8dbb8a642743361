//! Convolution: checks the sizes, then picks Winograd's method, a plain matrix product or the direct method.

use rayon::prelude::*;

use crate::{
    Conv, Epilogue, Window,
    buffer::build_uninit,
    conv_pool, dense, direct,
    gemm::{Panels, transpose},
    max_pool,
    winograd::{self, stem},
};

/// Weights rearranged in the order that [`conv`] reads them. They can be reused for inputs of any size.
pub struct PackedWeights {
    layer: [usize; 4],
    panels: Panels,
}

impl PackedWeights {
    pub fn new(shape: Conv, weights: &[f32]) -> Self {
        assert_eq!(weights.len(), shape.depth() * shape.outputs);
        let panels = if shape.suits_winograd() {
            winograd::pack(shape, weights)
        } else if stem::suits(shape) {
            stem::pack(shape, weights)
        } else {
            direct::pack(weights, shape.outputs)
        };
        Self { layer: shape.layer(), panels }
    }
}

#[allow(unsafe_code)]
pub fn conv(shape: Conv, input: &[f32], weights: &PackedWeights, epilogue: Epilogue) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && weights.layer == shape.layer());
    assert!(epilogue.bias.is_none_or(|bias| bias.len() == shape.outputs));
    assert!(epilogue.residual.is_none_or(|residual| residual.len() == shape.out_len()));
    let forward = if shape.suits_winograd() {
        winograd::forward
    } else if stem::suits(shape) {
        stem::forward
    } else if dense::suits(shape) {
        dense::forward
    } else {
        direct::forward
    };
    // SAFETY: all methods cut the output into rows, and write every panel of channels at every pixel of each.
    unsafe { build_uninit(shape.out_len(), |output| forward(shape, input, &weights.panels, epilogue, output)) }
}

/// A convolution, its bias and a ReLU, then max pooling over `pool`, a window on the convolution's output.
#[allow(unsafe_code)]
pub fn conv_pooled(shape: Conv, input: &[f32], weights: &PackedWeights, bias: &[f32], pool: Window) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && weights.layer == shape.layer() && bias.len() == shape.outputs);
    assert_eq!(pool.shape(), shape.input.out_shape(shape.outputs));
    if !stem::suits(shape) {
        return max_pool(pool, &conv(shape, input, weights, Epilogue { bias: Some(bias), residual: None, relu: true }));
    }
    let write = |output: &mut _| conv_pool::forward(shape, input, &weights.panels, bias, pool, output);
    // SAFETY: `forward` cuts the output into rows, and writes every panel of channels at every pixel of each.
    unsafe { build_uninit(pool.out_pixels() * shape.outputs, write) }
}

pub fn conv_input_gradient(shape: Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    assert!(weights.len() == shape.depth() * shape.outputs && gradient.len() == shape.out_len());
    if !shape.suits_winograd() {
        let method = if dense::suits_gradients(shape) { dense::input_gradient } else { direct::input_gradient };
        return method(shape, weights, gradient);
    }
    // At stride 1 this is itself a convolution, with each filter rotated by 180° and its inputs and outputs swapped.
    let (inputs, outputs) = (shape.input.channels, shape.outputs);
    let Window { kernel, padding, .. } = shape.input;
    let input = Window::new(shape.input.out_shape(outputs), kernel, 1, kernel - 1 - padding);
    let reverse = Conv { input, outputs: inputs };
    let mut rotated = vec![0.; weights.len()];
    let taps = rotated.par_chunks_mut(inputs * outputs).zip(weights.par_chunks(inputs * outputs).rev());
    taps.for_each(|(rotated, tap)| transpose(tap, outputs, rotated));
    conv(reverse, gradient, &PackedWeights::new(reverse, &rotated), Epilogue::default())
}

pub fn conv_weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && gradient.len() == shape.out_len());
    let method = if shape.suits_winograd() {
        winograd::weight_gradient
    } else if dense::suits_gradients(shape) {
        dense::weight_gradient
    } else {
        direct::weight_gradient
    };
    method(shape, input, gradient)
}

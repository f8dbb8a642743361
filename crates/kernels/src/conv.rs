//! Convolution: checks the sizes, then picks Winograd's method, a plain matrix product or the direct method.

use rayon::prelude::*;

use crate::{
    Window,
    buffer::written,
    dense, direct,
    gemm::Panels,
    max_pool, pooled,
    simd::MAX_LANES,
    winograd::{self, stem},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    pub input: Window,
    pub outputs: usize,
}

impl Conv {
    fn suits_winograd(&self) -> bool {
        let Window { kernel, stride, channels, .. } = self.input;
        matches!((kernel, stride), (3 | 5, 1)) && channels % MAX_LANES == 0 && self.outputs.is_multiple_of(MAX_LANES)
    }

    /// The number of weights behind one output.
    pub(crate) fn depth(&self) -> usize {
        self.input.kernel * self.input.kernel * self.input.channels
    }

    fn out_len(&self) -> usize {
        self.input.out_pixels() * self.outputs
    }

    /// All that packed weights depend on.
    fn layer(&self) -> [usize; 4] {
        [self.input.kernel, self.input.stride, self.input.channels, self.outputs]
    }
}

/// Weights rearranged for [`conv`]. They serve inputs of any size.
pub struct PackedWeights {
    layer: [usize; 4],
    panels: Panels,
}

impl PackedWeights {
    pub fn new(shape: Conv, weights: &[f32]) -> Self {
        assert_eq!(weights.len(), shape.depth() * shape.outputs);
        let panels = match () {
            () if shape.suits_winograd() => winograd::pack(shape, weights),
            () if stem::suits(shape) => stem::pack(shape, weights),
            () => direct::pack(weights, shape.outputs),
        };
        Self { layer: shape.layer(), panels }
    }
}

/// What follows a convolution, done while its result is still in cache.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    pub bias: Option<&'a [f32]>,
    pub residual: Option<&'a [f32]>,
    pub relu: bool,
}

impl<'a> Finish<'a> {
    /// The same, for the part of the output that starts at `offset`.
    pub(crate) fn skip(self, offset: usize) -> Self {
        Self { residual: self.residual.map(|residual| &residual[offset..]), ..self }
    }
}

/// The value below which a result is raised.
pub(crate) fn floor(relu: bool) -> f32 {
    if relu { 0. } else { f32::NEG_INFINITY }
}

#[allow(unsafe_code)]
pub fn conv(shape: Conv, input: &[f32], weights: &PackedWeights, finish: Finish) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && weights.layer == shape.layer());
    assert!(finish.bias.is_none_or(|bias| bias.len() == shape.outputs));
    assert!(finish.residual.is_none_or(|residual| residual.len() == shape.out_len()));
    let forward = match () {
        () if shape.suits_winograd() => winograd::forward,
        () if stem::suits(shape) => stem::forward,
        () if dense::suits(shape) => dense::forward,
        () => direct::forward,
    };
    // SAFETY: all methods cut the output into rows, and write every panel of channels at every pixel of each.
    unsafe { written(shape.out_len(), |output| forward(shape, input, &weights.panels, finish, output)) }
}

/// A convolution, its bias and a ReLU, then max pooling over `pool`, a window on the convolution's output.
#[allow(unsafe_code)]
pub fn conv_pooled(shape: Conv, input: &[f32], weights: &PackedWeights, bias: &[f32], pool: Window) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && weights.layer == shape.layer() && bias.len() == shape.outputs);
    assert_eq!(pool.shape(), shape.input.out_shape(shape.outputs));
    if !stem::suits(shape) {
        return max_pool(pool, &conv(shape, input, weights, Finish { bias: Some(bias), residual: None, relu: true }));
    }
    let write = |output: &mut _| pooled::forward(shape, input, &weights.panels, bias, pool, output);
    // SAFETY: `forward` cuts the output into rows, and writes every panel of channels at every pixel of each.
    unsafe { written(pool.out_pixels() * shape.outputs, write) }
}

pub fn conv_input_gradient(shape: Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    assert!(weights.len() == shape.depth() * shape.outputs && gradient.len() == shape.out_len());
    if !shape.suits_winograd() {
        let method = if dense::suits_gradients(shape) { dense::input_gradient } else { direct::input_gradient };
        return method(shape, weights, gradient);
    }
    // At stride 1 this is itself a convolution, with each filter turned half round and its channels swapped.
    let (inputs, outputs) = (shape.input.channels, shape.outputs);
    let Window { kernel, padding, .. } = shape.input;
    let input = Window::new(shape.input.out_shape(outputs), kernel, 1, kernel - 1 - padding);
    let reverse = Conv { input, outputs: inputs };
    let mut turned = vec![0.; weights.len()];
    let taps = turned.par_chunks_mut(inputs * outputs).zip(weights.par_chunks(inputs * outputs).rev());
    taps.for_each(|(turned, tap)| transpose(tap, outputs, turned));
    conv(reverse, gradient, &PackedWeights::new(reverse, &turned), Finish::default())
}

pub fn conv_weight_gradient(shape: Conv, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    assert!(input.len() == shape.input.len() && gradient.len() == shape.out_len());
    let method = match () {
        () if shape.suits_winograd() => winograd::weight_gradient,
        () if dense::suits_gradients(shape) => dense::weight_gradient,
        () => direct::weight_gradient,
    };
    method(shape, input, gradient)
}

pub(crate) fn transpose(matrix: &[f32], columns: usize, transposed: &mut [f32]) {
    let rows = matrix.len() / columns;
    // Sixteen rows at a time, so that each cache line written is filled at once.
    for (band, band_rows) in matrix.chunks(16 * columns).enumerate() {
        for (column, target) in transposed.chunks_exact_mut(rows).enumerate() {
            for (target, row) in target[band * 16..].iter_mut().zip(band_rows.chunks_exact(columns)) {
                *target = row[column];
            }
        }
    }
}

/// A share of a weight gradient: `[taps, inputs.len(), width]`, to be added at the given channels.
pub(crate) struct GradientPart {
    pub inputs: std::ops::Range<usize>,
    pub first_output: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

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

//! Quantizes a layer's filters to int8.

use std::sync::Arc;

use super::quantization::{QUAD, Quantization, ROUNDER};
use crate::gemm::PANEL;

/// For each output channel of a panel, the weights of four consecutive input values.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Quads(pub [[i8; QUAD]; PANEL]);

/// The filters of 64 output channels. A quantized result is `sum * gain + residual * residual_gain + bias`.
pub(super) struct QuantizedPanel {
    /// The weights of each row of the window in turn. Each row is padded with zeros to whole quads.
    pub weights: Vec<Quads>,
    pub gain: [f32; PANEL],
    pub residual_gain: [f32; PANEL],
    pub bias: [f32; PANEL],
}

/// Filters for [`super::QuantizedMaps::conv`]. The scales and zero points of its input, residual and result are folded
/// into them.
pub struct QuantizedFilters {
    pub(super) panels: Vec<QuantizedPanel>,
    pub(super) quantization: Arc<[Quantization]>,
    /// The kernel's side and the input's channels.
    pub(super) window: (usize, usize),
}

impl QuantizedFilters {
    /// `weights` are `[kernel, kernel, inputs, outputs]`, and the outputs a multiple of 64.
    pub fn new(
        weights: &[f32],
        bias: &[f32],
        input: &[Quantization],
        residual: Option<&[Quantization]>,
        result: Arc<[Quantization]>,
    ) -> Self {
        let (inputs, outputs) = (input.len(), result.len());
        let kernel = (weights.len() / (inputs * outputs)).isqrt();
        assert!(weights.len() == kernel * kernel * inputs * outputs && outputs.is_multiple_of(PANEL));
        let panel = |first: usize| {
            let scaled = |tap: usize, channel: usize| -> [f32; PANEL] {
                let row = &weights[(tap * inputs + channel) * outputs + first..][..PANEL];
                std::array::from_fn(|output| row[output] * input[channel].scale)
            };
            let (rounded, scales, zero_point_sums) = quantize_panel(kernel, input, scaled);
            let result = &result[first..];
            let bias = &bias[first..];
            let residual =
                |output: usize| residual.map_or(Quantization { zero_point: 0., scale: 0. }, |all| all[first + output]);
            QuantizedPanel {
                weights: rounded,
                gain: std::array::from_fn(|output| scales[output] / result[output].scale),
                residual_gain: std::array::from_fn(|output| residual(output).scale / result[output].scale),
                bias: std::array::from_fn(|output| {
                    let offset =
                        zero_point_sums[output] * scales[output] + residual(output).zero_point * residual(output).scale;
                    (bias[output] - offset) / result[output].scale + result[output].zero_point
                }),
            }
        };
        Self {
            panels: (0..outputs).step_by(PANEL).map(panel).collect(),
            window: (kernel, inputs),
            quantization: result,
        }
    }
}

/// Gives a panel's quantized weights, each output's scale, and each output's sum when every input is at its zero point.
fn quantize_panel(
    kernel: usize,
    input: &[Quantization],
    weights_at: impl Fn(usize, usize) -> [f32; PANEL],
) -> (Vec<Quads>, [f32; PANEL], [f32; PANEL]) {
    let mut scales = [f32::MIN_POSITIVE; PANEL];
    for (tap, channel) in (0..kernel * kernel).flat_map(|tap| (0..input.len()).map(move |channel| (tap, channel))) {
        // The largest weight maps to 126, not 127, which leaves room for the rounding error that is carried over.
        scales
            .iter_mut()
            .zip(weights_at(tap, channel))
            .for_each(|(scale, weight)| *scale = scale.max(weight.abs() / 126.));
    }
    let row_quads = (kernel * input.len()).div_ceil(QUAD);
    let mut quads = vec![Quads([[0; QUAD]; PANEL]); kernel * row_quads];
    let mut zero_point_sums = [0.; PANEL];
    for (channel, quantization) in input.iter().enumerate() {
        // This is error diffusion. Neighbouring pixels are alike, so a tap's rounding error mostly cancels when it is
        // carried over to the next tap.
        let mut carried = [0.; PANEL];
        for (y, along) in (0..kernel).flat_map(|y| (0..kernel).map(move |along| (y, along))) {
            let x = if y % 2 == 0 { along } else { kernel - 1 - along };
            let weights = weights_at(y * kernel + x, channel);
            let position = x * input.len() + channel;
            let mut rounded = [0.; PANEL];
            for output in 0..PANEL {
                let wanted = weights[output] / scales[output] + carried[output];
                rounded[output] = wanted + ROUNDER;
                carried[output] = wanted - (rounded[output] - ROUNDER);
                zero_point_sums[output] += (rounded[output] - ROUNDER) * quantization.zero_point;
            }
            for (quad, rounded) in quads[y * row_quads + position / QUAD].0.iter_mut().zip(rounded) {
                quad[position % QUAD] = rounded.to_bits() as i8;
            }
        }
    }
    (quads, scales, zero_point_sums)
}

//! Rounds a layer's filters to bytes.

use std::sync::Arc;

use super::{Levels, QUAD, ROUNDER};
use crate::gemm::PANEL;

/// For each output of a panel, the weights of four neighbouring bytes of the input.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Quads(pub [[i8; QUAD]; PANEL]);

/// Some outputs of a layer. A byte of the result is `sum * gain + residual * residual_gain + bias`.
pub(super) struct BytePanel {
    /// Row by row of the window, each padded with zeros to whole quads.
    pub weights: Vec<Quads>,
    pub gain: [f32; PANEL],
    pub residual_gain: [f32; PANEL],
    pub bias: [f32; PANEL],
}

/// Filters for [`super::ByteMaps::conv`], made for the levels of its input, residual and result.
pub struct ByteFilters {
    pub(super) panels: Vec<BytePanel>,
    pub(super) levels: Arc<[Levels]>,
    /// The kernel's side and the input's channels.
    pub(super) window: (usize, usize),
}

impl ByteFilters {
    /// `weights` are `[kernel, kernel, inputs, outputs]`, and the outputs a multiple of 64.
    pub fn new(
        weights: &[f32],
        bias: &[f32],
        input: &[Levels],
        residual: Option<&[Levels]>,
        result: Arc<[Levels]>,
    ) -> Self {
        let (inputs, outputs) = (input.len(), result.len());
        let kernel = (weights.len() / (inputs * outputs)).isqrt();
        assert!(weights.len() == kernel * kernel * inputs * outputs && outputs.is_multiple_of(PANEL));
        let panel = |first: usize| {
            let scaled = |tap: usize, channel: usize| -> [f32; PANEL] {
                let row = &weights[(tap * inputs + channel) * outputs + first..][..PANEL];
                std::array::from_fn(|output| row[output] * input[channel].step)
            };
            let (rounded, steps, at_zero) = round(kernel, input, scaled);
            let (result, bias) = (&result[first..], &bias[first..]);
            let residual = |output: usize| residual.map_or(Levels { zero: 0., step: 0. }, |all| all[first + output]);
            BytePanel {
                weights: rounded,
                gain: std::array::from_fn(|output| steps[output] / result[output].step),
                residual_gain: std::array::from_fn(|output| residual(output).step / result[output].step),
                bias: std::array::from_fn(|output| {
                    let offset = at_zero[output] * steps[output] + residual(output).zero * residual(output).step;
                    (bias[output] - offset) / result[output].step + result[output].zero
                }),
            }
        };
        Self { panels: (0..outputs).step_by(PANEL).map(panel).collect(), window: (kernel, inputs), levels: result }
    }
}

/// A panel's weights in bytes, each output's step, and its sum over an input that stands for zero.
fn round(
    kernel: usize,
    input: &[Levels],
    weights_at: impl Fn(usize, usize) -> [f32; PANEL],
) -> (Vec<Quads>, [f32; PANEL], [f32; PANEL]) {
    let mut steps = [f32::MIN_POSITIVE; PANEL];
    for (tap, channel) in (0..kernel * kernel).flat_map(|tap| (0..input.len()).map(move |channel| (tap, channel))) {
        // One level is left for the error that is carried.
        steps.iter_mut().zip(weights_at(tap, channel)).for_each(|(step, weight)| *step = step.max(weight.abs() / 126.));
    }
    let row_quads = (kernel * input.len()).div_ceil(QUAD);
    let (mut quads, mut at_zero) = (vec![Quads([[0; QUAD]; PANEL]); kernel * row_quads], [0.; PANEL]);
    for (channel, levels) in input.iter().enumerate() {
        // Neighbouring pixels are alike, so a tap's rounding error mostly cancels if the next tap makes up for it.
        let mut carried = [0.; PANEL];
        for (y, along) in (0..kernel).flat_map(|y| (0..kernel).map(move |along| (y, along))) {
            let x = if y % 2 == 0 { along } else { kernel - 1 - along };
            let (weights, byte) = (weights_at(y * kernel + x, channel), x * input.len() + channel);
            let mut rounded = [0.; PANEL];
            for output in 0..PANEL {
                let wanted = weights[output] / steps[output] + carried[output];
                rounded[output] = wanted + ROUNDER;
                carried[output] = wanted - (rounded[output] - ROUNDER);
                at_zero[output] += (rounded[output] - ROUNDER) * levels.zero;
            }
            for (quad, rounded) in quads[y * row_quads + byte / QUAD].0.iter_mut().zip(rounded) {
                quad[byte % QUAD] = rounded.to_bits() as i8;
            }
        }
    }
    (quads, steps, at_zero)
}

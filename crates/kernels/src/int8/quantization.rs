//! How real numbers map to 8-bit integers.

/// The number of pairs that one VNNI dot product multiplies and sums.
pub(super) const QUAD: usize = 4;
/// Adding 1.5 × 2²³ to a small float leaves the nearest integer in its lowest bits. Unlike `round` and `as`, this
/// vectorises.
pub(super) const ROUNDER: f32 = 12_582_912.;

/// One channel's affine quantization: the integer `q` stands for `(q - zero_point) * scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    pub zero_point: f32,
    pub scale: f32,
}

impl Quantization {
    /// Covers the values from 0 to `range` after a ReLU, and otherwise those from `-range` to `range`.
    pub fn from_range(range: f32, relu: bool) -> Self {
        let zero_point = if relu { 0. } else { 128. };
        Self { zero_point, scale: range / (255. - zero_point) }
    }
}

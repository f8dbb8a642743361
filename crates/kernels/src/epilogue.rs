//! The element-wise steps that are fused into a convolution.

/// The bias, residual sum and ReLU that follow a convolution. They are applied while its result is still in cache.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    pub bias: Option<&'a [f32]>,
    pub residual: Option<&'a [f32]>,
    pub relu: bool,
}

impl Epilogue<'_> {
    /// The epilogue for the part of the output that starts at `offset`.
    pub(crate) fn skip(self, offset: usize) -> Self {
        Self { residual: self.residual.map(|residual| &residual[offset..]), ..self }
    }
}

/// The value that results are clamped to from below. With this, one loop serves with and without a ReLU.
pub(crate) fn lower_bound(relu: bool) -> f32 {
    if relu { 0. } else { f32::NEG_INFINITY }
}

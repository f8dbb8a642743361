//! The settings of a fit. The Greek letters are the paper's symbols.

use crate::Shape;

/// The fitting method, apart from the thresholds of a particular model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Method {
    /// Whether to use the paper's optimiser, which starts from every candidate and prunes by gradient descent alone.
    pub paper: bool,
    pub kernel: Shape,
}

impl Method {
    pub fn settings(self, threshold: f32, floor: f32) -> Settings {
        let ours = Settings { method: self, ..Settings::new(threshold, floor) };
        if self.paper { Settings { sparsity: 2e-3, locality: 1e-5, ..ours } } else { ours }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// τ₀: the score from which the model calls a candidate positive.
    pub threshold: f32,
    /// τℓ: candidates that score less are left out.
    pub floor: f32,
    /// ε: a prototype's score is at least this far from the threshold.
    pub margin: f32,
    /// ρ₀: a Gaussian kernel below this counts as zero.
    pub truncation: f32,
    /// α: the part of the summed absolute contributions that an explanation holds.
    pub share: f64,
    /// γ₁: the L1 penalty on the coefficients. Like γ₂ and γ₃, it is for targets scaled to a mean square of 1.
    pub sparsity: f32,
    /// γ₂: the penalty on the widths of the kernels.
    pub locality: f32,
    /// γ₃: the extra penalty on the widest kernel, as a multiple of γ₂.
    pub widest: f32,
    /// Whether all prototypes have one concentration.
    pub shares_concentration: bool,
    /// Whether the second loss, which penalises overlapping kernels, is used.
    pub separates: bool,
    /// Whether each candidate is fitted without its own kernel. Set it if a candidate will never explain itself.
    pub leave_self_out: bool,
    pub seed: u64,
}

impl Settings {
    pub fn new(threshold: f32, floor: f32) -> Self {
        Self {
            method: Method::default(),
            threshold,
            floor,
            margin: 0.04 * (1. - threshold).min(threshold - floor),
            truncation: 0.1,
            share: 0.9,
            sparsity: 2e-5,
            locality: 1e-4,
            widest: 1.,
            shares_concentration: false,
            separates: true,
            leave_self_out: false,
            seed: 0,
        }
    }
}

//! The transform from a model's score to the target that a library fits.

use serde::{Deserialize, Serialize};

/// Scores are raised to this, so that a score of zero stays finite under a negative power.
const SMALLEST_SCORE: f64 = 1e-9;
/// The range of powers searched. Scores that crowd just below 1, as a confident detector's do, need a large one.
const POWERS: (f64, f64) = (-5., 100.);

/// The Box-Cox transform, shifted so that the threshold (τ₀) maps to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShiftedBoxCox {
    /// λ: the exponent of the transform.
    pub power: f64,
    pub threshold: f32,
}

fn box_cox(log_score: f64, power: f64) -> f64 {
    if power == 0. { log_score } else { (power * log_score).exp_m1() / power }
}

fn log(score: f32) -> f64 {
    f64::from(score).max(SMALLEST_SCORE).ln()
}

impl ShiftedBoxCox {
    /// Estimates the power by maximum likelihood, assuming that the transformed scores are normal.
    pub fn estimate(scores: &[f32], threshold: f32) -> Self {
        let count = scores.len() as f64;
        let centre = scores.iter().map(|&score| log(score)).sum::<f64>() / count;
        // Once the scores are divided by their geometric mean, the likelihood depends only on the variance. That has a
        // single minimum, so a ternary search finds it.
        let variance = |power: f64| {
            let values = scores.iter().map(|&score| box_cox(log(score) - centre, power));
            let mean = values.clone().sum::<f64>() / count;
            values.map(|value| (value - mean).powi(2)).sum::<f64>()
        };
        let (mut low, mut high) = POWERS;
        while high - low > 1e-4 {
            let third = (high - low) / 3.;
            if variance(high - third) < variance(low + third) { low += third } else { high -= third }
        }
        Self { power: (low + high) / 2., threshold }
    }

    /// The target f(x) for a score.
    pub fn target(&self, score: f32) -> f64 {
        box_cox(log(score), self.power) - box_cox(log(self.threshold), self.power)
    }

    /// The inverse of [`Self::target`], clamped to scores from 0 to 1.
    pub fn score(&self, target: f64) -> f32 {
        let value = (target + box_cox(log(self.threshold), self.power)).min(0.);
        (if self.power == 0. { value } else { (self.power * value).max(-1.).ln_1p() / self.power }).exp() as f32
    }
}

//! The kernels, which turn a cosine distance into a similarity.

use serde::{Deserialize, Serialize};

/// A Wendland kernel ends where a Gaussian of the same concentration has fallen to a tenth.
const WENDLAND_LIMIT: f32 = std::f32::consts::LN_10;

/// How similarity falls with distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// exp(−k(1 − cos)), cut off below ρ₀.
    #[default]
    Gaussian,
    /// (1 − r)⁴(4r + 1), where r is the Euclidean distance as a share of the kernel's radius. It reaches zero smoothly.
    Wendland,
}

impl Shape {
    pub fn is_gaussian(&self) -> bool {
        *self == Self::Gaussian
    }
}

/// The paper's ρ: a shape with its cut-off.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    shape: Shape,
    /// The largest concentration × distance that is not cut off.
    pub limit: f32,
}

impl Kernel {
    pub fn new(shape: Shape, truncation: f32) -> Self {
        Self { shape, limit: if shape.is_gaussian() { -truncation.ln() } else { WENDLAND_LIMIT } }
    }

    pub fn at(self, concentration: f32, distance: f32) -> f32 {
        self.with_derivative(concentration, distance)[0]
    }

    /// The kernel's value, and its derivative with respect to the logarithm of the concentration.
    #[inline]
    pub fn with_derivative(self, concentration: f32, distance: f32) -> [f32; 2] {
        let scaled = concentration * distance;
        if scaled > self.limit || scaled.is_infinite() {
            return [0.; 2];
        }
        match self.shape {
            Shape::Gaussian => [1., -scaled].map(|factor| factor * (-scaled).exp()),
            Shape::Wendland => {
                let radius = (scaled / self.limit).sqrt();
                [(1. - radius) * (4. * radius + 1.), -10. * radius * radius]
                    .map(|factor| factor * (1. - radius).powi(3))
            }
        }
    }
}

#[test]
fn derivatives_match_finite_differences() {
    for kernel in [Shape::Gaussian, Shape::Wendland].map(|shape| Kernel::new(shape, 0.1)) {
        assert_eq!([0., 0.24, f32::INFINITY].map(|distance| kernel.at(10., distance)), [1., 0., 0.]);
        for distance in [0.01, 0.08, 0.2] {
            let rise = kernel.at(10. * 0.01f32.exp(), distance) - kernel.at(10. / 0.01f32.exp(), distance);
            assert!((rise / 0.02 - kernel.with_derivative(10., distance)[1]).abs() < 1e-3);
        }
    }
}

//! Adaptive example selection (Banik et al., 2026): explains a model's score by a few supporting and contradicting
//! examples. It works on any model's feature vectors.
//!
//! The score, transformed so that the threshold is zero, is approximated by a sum of truncated kernels on cosine
//! similarity, each centred on one real example.

mod ablation;
mod candidates;
mod fidelity;
mod fit;
mod kernel;
mod library;
mod npz;
mod transform;

pub use ablation::{Ablated, Configuration, Estimate, ablate};
pub use candidates::{Candidates, Id};
pub use fidelity::{Fidelity, r2};
pub use fit::{FEWEST_CANDIDATES, Fitted, Method, Settings, fit};
pub use kernel::Shape;
pub use library::{Contribution, Explanation, Library, Prototype};
pub use npz::read_npz;
pub use transform::ShiftedBoxCox;

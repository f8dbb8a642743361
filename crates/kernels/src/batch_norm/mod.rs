//! Batch normalisation for training, fused with the residual sum, ReLU or max pooling that follows it.

mod forward;
mod gradients;

pub use forward::{Argmax, NORM_EPSILON, Statistics, batch_norm, batch_norm_pooled, channel_sums};
pub use gradients::{NormGradients, batch_norm_gradients, batch_norm_pooled_gradients};

//! Channels-last kernels for convolutional networks: forward and backward in `f32`, and forward in bytes.
//!
//! Activations are `[batch, height, width, channels]` and convolution weights `[kernel, kernel, inputs, outputs]`.
//! Work is cut by shape alone and partial sums are added in order, so no result depends on the thread count.
//!
//! Unsafe code does three things only: the inner loops of `gemm` and `bytes`, results written without being zeroed
//! first (`buffer::written`), and the switch between instruction sets.

mod adamw;
mod batch_norm;
mod blend;
mod buffer;
mod bytes;
mod conv;
mod dense;
mod direct;
mod gemm;
mod lookahead;
mod pool;
mod pooled;
mod prelu;
mod simd;
mod window;
mod winograd;

pub use adamw::{AdamW, adamw};
pub use batch_norm::{
    NORM_EPSILON, NormGradients, Statistics, Winners, batch_norm, batch_norm_gradients, batch_norm_pooled,
    batch_norm_pooled_gradients, channel_sums,
};
pub use blend::Blend;
pub use bytes::{ByteFilters, ByteMaps, Levels, has_byte_products};
pub use conv::{Conv, Finish, PackedWeights, conv, conv_input_gradient, conv_pooled, conv_weight_gradient};
pub use pool::{max_pool, max_pool_gradient, max_pool_with_winners};
pub use prelu::{prelu, prelu_gradients, relu_gradient};
pub use simd::vector_bits;
pub use window::Window;

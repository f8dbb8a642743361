//! Channels-last `f32` kernels for convolutional networks, forward and backward.
//!
//! Activations are `[batch, height, width, channels]` and convolution weights `[kernel, kernel, inputs, outputs]`.
//! Work is cut by shape alone and partial sums are added in order, so no result depends on the thread count.
//!
//! Unsafe code does three things only: the inner loop of `gemm`, results written without being zeroed first
//! (`buffer::written`), and the switch to AVX2 in `simd::run`.

mod adamw;
mod batch_norm;
mod blend;
mod buffer;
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
pub use batch_norm::{NORM_EPSILON, NormGradients, Statistics, batch_norm, batch_norm_gradients, channel_sums};
pub use blend::Blend;
pub use conv::{Conv, Finish, PackedWeights, conv, conv_input_gradient, conv_pooled, conv_weight_gradient};
pub use pool::{max_pool, max_pool_gradient, max_pool_with_winners};
pub use prelu::{prelu, prelu_gradients, relu_gradient};
pub use simd::vector_bits;
pub use window::Window;

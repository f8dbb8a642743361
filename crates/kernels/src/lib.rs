//! Channels-last kernels for convolutional networks: forward and backward in `f32`, and forward in int8.
//!
//! Activations are `[batch, height, width, channels]` and convolution weights `[kernel, kernel, inputs, outputs]`. Sums
//! are split by shape alone and their parts are added in order, so no result depends on the number of threads.
//!
//! Unsafe code is used for three things only: the inner loops of `gemm` and `int8`, results that are written without
//! being zeroed first (`buffer`), and the switch between instruction sets.

mod adamw;
mod batch_norm;
mod blend;
mod buffer;
mod conv;
mod conv_pool;
mod conv_shape;
mod dense;
mod direct;
mod epilogue;
mod gemm;
mod gradient_parts;
mod int8;
mod pool;
mod prefetch;
mod prelu;
mod simd;
mod window;
mod winograd;

pub use adamw::{AdamW, adamw};
pub use batch_norm::{
    Argmax, NORM_EPSILON, NormGradients, Statistics, batch_norm, batch_norm_gradients, batch_norm_pooled,
    batch_norm_pooled_gradients, channel_sums,
};
pub use blend::Blend;
pub use conv::{PackedWeights, conv, conv_input_gradient, conv_pooled, conv_weight_gradient};
pub use conv_shape::Conv;
pub use epilogue::Epilogue;
pub use int8::{Quantization, QuantizedFilters, QuantizedMaps, has_vnni};
pub use pool::{max_pool, max_pool_gradient, max_pool_with_argmax};
pub use prelu::{prelu, prelu_gradients, relu_gradient};
pub use simd::vector_bits;
pub use window::Window;

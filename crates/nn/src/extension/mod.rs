//! The operations that replace Burn's own, declared as a backend extension.

mod autodiff;
mod cpu;

use std::sync::{Arc, OnceLock};

use burn::backend::{Backend, ExtensionType, backend_extension, tensor::FloatTensor};
use whyslide_kernels::{AdamW, Blend, Conv, PackedWeights, Window};

/// An optional tensor. Burn's extension macro cannot pass an `Option` on to a backend.
#[derive(ExtensionType)]
pub enum Maybe<B: Backend> {
    Some(FloatTensor<B>),
    None,
}

impl<B: Backend> Maybe<B> {
    fn into_option(self) -> Option<FloatTensor<B>> {
        match self {
            Self::Some(tensor) => Some(tensor),
            Self::None => None,
        }
    }
}

/// Caches a layer's packed weights between calls. The weights must not change while the cache is in use.
pub type PackedOnce = Arc<OnceLock<PackedWeights>>;

#[backend_extension(Flex, Autodiff)]
pub trait Tuned: Backend {
    fn tuned_conv(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: Maybe<Self>,
        #[extension_type] residual: Maybe<Self>,
        shape: Conv,
        relu: bool,
        packed: PackedOnce,
    ) -> FloatTensor<Self>;

    /// A convolution with its bias, a ReLU and max pooling.
    fn tuned_conv_pooled(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        shape: Conv,
        pool: Window,
        packed: PackedOnce,
    ) -> FloatTensor<Self> {
        Self::tuned_max_pool(Self::tuned_conv(input, weight, Maybe::Some(bias), Maybe::None, shape, true, packed), pool)
    }

    /// Gives the output, and the batch's mean and biased variance.
    fn tuned_batch_norm(
        input: FloatTensor<Self>,
        scale: FloatTensor<Self>,
        shift: FloatTensor<Self>,
        #[extension_type] residual: Maybe<Self>,
        relu: bool,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);

    /// [`Self::tuned_batch_norm`] with a ReLU, then max pooling.
    fn tuned_batch_norm_pooled(
        input: FloatTensor<Self>,
        scale: FloatTensor<Self>,
        shift: FloatTensor<Self>,
        window: Window,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let (output, mean, variance) = Self::tuned_batch_norm(input, scale, shift, Maybe::None, true);
        (Self::tuned_max_pool(output, window), mean, variance)
    }

    fn tuned_max_pool(input: FloatTensor<Self>, window: Window) -> FloatTensor<Self>;

    /// Multiplies a sparse matrix by `input`.
    fn tuned_blend(input: FloatTensor<Self>, blend: Arc<Blend>) -> FloatTensor<Self>;

    fn tuned_prelu(input: FloatTensor<Self>, slope: FloatTensor<Self>) -> FloatTensor<Self>;

    /// Gives the new values and their two moments.
    fn tuned_adamw(
        gradient: FloatTensor<Self>,
        values: FloatTensor<Self>,
        mean: FloatTensor<Self>,
        square: FloatTensor<Self>,
        update: AdamW,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);
}

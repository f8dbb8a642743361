//! The forward passes, on Burn's CPU backend.

use std::sync::Arc;

use burn::{
    backend::{Flex, TensorMetadata, flex::FlexTensor},
    tensor::{Shape, TensorData},
};
use whyslide_kernels::{self as kernels, AdamW, Blend, Conv, Finish, PackedWeights, Window};

use super::{Maybe, PackedOnce, Tuned};

/// The tensor in row-major order, copied only if it is not so already.
pub(super) fn dense(tensor: FlexTensor) -> FlexTensor {
    if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() }
}

pub(super) fn slice(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the tensor is dense and holds f32")
}

/// The values, copied only if something else shares them.
pub(super) fn owned(tensor: FlexTensor) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("every tensor holds f32")
}

pub(super) fn shaped(values: Vec<f32>, shape: impl Into<Shape>) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}

fn pack(packed: &PackedOnce, shape: Conv, weight: FlexTensor) -> &PackedWeights {
    // Packed outside the lock: packing uses the thread pool, whose stolen work could come back to this layer.
    packed.get().unwrap_or_else(|| {
        let fresh = PackedWeights::new(shape, slice(&dense(weight)));
        packed.get_or_init(|| fresh)
    })
}

impl Tuned for Flex {
    fn tuned_conv(
        input: FlexTensor,
        weight: FlexTensor,
        bias: Maybe<Self>,
        residual: Maybe<Self>,
        shape: Conv,
        relu: bool,
        packed: PackedOnce,
    ) -> FlexTensor {
        let packed = pack(&packed, shape, weight);
        let (bias, residual) = (bias.into_option().map(dense), residual.into_option().map(dense));
        let finish = Finish { bias: bias.as_ref().map(slice), residual: residual.as_ref().map(slice), relu };
        shaped(kernels::conv(shape, slice(&dense(input)), packed, finish), shape.input.out_shape(shape.outputs))
    }

    fn tuned_conv_pooled(
        input: FlexTensor,
        weight: FlexTensor,
        bias: FlexTensor,
        shape: Conv,
        pool: Window,
        packed: PackedOnce,
    ) -> FlexTensor {
        let output =
            kernels::conv_pooled(shape, slice(&dense(input)), pack(&packed, shape, weight), slice(&dense(bias)), pool);
        shaped(output, pool.out_shape(shape.outputs))
    }

    fn tuned_batch_norm(
        input: FlexTensor,
        scale: FlexTensor,
        shift: FlexTensor,
        residual: Maybe<Self>,
        relu: bool,
    ) -> (FlexTensor, FlexTensor, FlexTensor) {
        let (input, scale, shift) = (dense(input), dense(scale), dense(shift));
        let residual = residual.into_option().map(dense);
        let (output, batch) =
            kernels::batch_norm(slice(&input), slice(&scale), slice(&shift), residual.as_ref().map(slice), relu);
        (shaped(output, input.shape()), shaped(batch.mean, scale.shape()), shaped(batch.variance, scale.shape()))
    }

    fn tuned_max_pool(input: FlexTensor, window: Window) -> FlexTensor {
        shaped(kernels::max_pool(window, slice(&dense(input))), window.out_shape(window.channels))
    }

    fn tuned_blend(input: FlexTensor, blend: Arc<Blend>) -> FlexTensor {
        let [_, channels] = input.shape().dims();
        shaped(blend.apply(slice(&dense(input)), channels), [blend.rows(), channels])
    }

    fn tuned_prelu(input: FlexTensor, slope: FlexTensor) -> FlexTensor {
        let (shape, mut values) = (input.shape(), owned(input));
        kernels::prelu(&mut values, owned(slope)[0]);
        shaped(values, shape)
    }

    fn tuned_adamw(
        gradient: FlexTensor,
        values: FlexTensor,
        mean: FlexTensor,
        square: FlexTensor,
        update: AdamW,
    ) -> (FlexTensor, FlexTensor, FlexTensor) {
        let (gradient, mut state) = (dense(gradient), [values, mean, square].map(owned));
        let [values, mean, square] = &mut state;
        kernels::adamw(update, slice(&gradient), values, mean, square);
        state.map(|values| shaped(values, gradient.shape())).into()
    }
}

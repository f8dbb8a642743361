//! The forward passes, on Burn's CPU backend.

use std::sync::Arc;

use burn::{
    backend::{Flex, TensorMetadata, flex::FlexTensor},
    tensor::{Shape, TensorData},
};
use whyslide_kernels::{self as kernels, AdamW, Blend, Conv, Epilogue, PackedWeights, Window};

use super::{Maybe, PackedOnce, Tuned};

/// The tensor in row-major order, copied only if it is not so already.
pub(super) fn contiguous(tensor: FlexTensor) -> FlexTensor {
    if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() }
}

pub(super) fn slice(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the tensor is contiguous and holds f32")
}

/// The values, copied only if something else shares them.
pub(super) fn into_values(tensor: FlexTensor) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("every tensor holds f32")
}

pub(super) fn from_values(values: Vec<f32>, shape: impl Into<Shape>) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}

fn pack(packed: &PackedOnce, shape: Conv, weight: FlexTensor) -> &PackedWeights {
    // The weights are packed outside the lock. Packing uses the thread pool, so this thread could steal a job that
    // needs the same layer, and deadlock.
    packed.get().unwrap_or_else(|| {
        let fresh = PackedWeights::new(shape, slice(&contiguous(weight)));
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
        let bias = bias.into_option().map(contiguous);
        let residual = residual.into_option().map(contiguous);
        let epilogue = Epilogue { bias: bias.as_ref().map(slice), residual: residual.as_ref().map(slice), relu };
        from_values(
            kernels::conv(shape, slice(&contiguous(input)), packed, epilogue),
            shape.input.out_shape(shape.outputs),
        )
    }

    fn tuned_conv_pooled(
        input: FlexTensor,
        weight: FlexTensor,
        bias: FlexTensor,
        shape: Conv,
        pool: Window,
        packed: PackedOnce,
    ) -> FlexTensor {
        let output = kernels::conv_pooled(
            shape,
            slice(&contiguous(input)),
            pack(&packed, shape, weight),
            slice(&contiguous(bias)),
            pool,
        );
        from_values(output, pool.out_shape(shape.outputs))
    }

    fn tuned_batch_norm(
        input: FlexTensor,
        scale: FlexTensor,
        shift: FlexTensor,
        residual: Maybe<Self>,
        relu: bool,
    ) -> (FlexTensor, FlexTensor, FlexTensor) {
        let input = contiguous(input);
        let scale = contiguous(scale);
        let shift = contiguous(shift);
        let residual = residual.into_option().map(contiguous);
        let (output, batch) =
            kernels::batch_norm(slice(&input), slice(&scale), slice(&shift), residual.as_ref().map(slice), relu);
        (
            from_values(output, input.shape()),
            from_values(batch.mean, scale.shape()),
            from_values(batch.variance, scale.shape()),
        )
    }

    fn tuned_max_pool(input: FlexTensor, window: Window) -> FlexTensor {
        from_values(kernels::max_pool(window, slice(&contiguous(input))), window.out_shape(window.channels))
    }

    fn tuned_blend(input: FlexTensor, blend: Arc<Blend>) -> FlexTensor {
        let [_, channels] = input.shape().dims();
        from_values(blend.apply(slice(&contiguous(input)), channels), [blend.rows(), channels])
    }

    fn tuned_prelu(input: FlexTensor, slope: FlexTensor) -> FlexTensor {
        let shape = input.shape();
        let mut values = into_values(input);
        kernels::prelu(&mut values, into_values(slope)[0]);
        from_values(values, shape)
    }

    fn tuned_adamw(
        gradient: FlexTensor,
        values: FlexTensor,
        mean: FlexTensor,
        square: FlexTensor,
        update: AdamW,
    ) -> (FlexTensor, FlexTensor, FlexTensor) {
        let gradient = contiguous(gradient);
        let mut state = [values, mean, square].map(into_values);
        let [values, mean, square] = &mut state;
        kernels::adamw(update, slice(&gradient), values, mean, square);
        state.map(|values| from_values(values, gradient.shape())).into()
    }
}

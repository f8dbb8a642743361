//! The operations that networks are made of. Each runs our tuned kernels on the CPU, and Burn's own on a GPU.

use burn::{backend::Dispatch, tensor::Tensor};
pub use whyslide_kernels::{AdamW, Blend};
use whyslide_kernels::{Conv, Window};

use crate::{
    Layer,
    device::is_gpu,
    extension::{Maybe, Tuned},
    stock,
};
pub use crate::{filters::Filters, layer::Pool};

fn maybe<const D: usize>(tensor: Option<Tensor<D>>) -> Maybe<Dispatch> {
    tensor.map_or(Maybe::None, |tensor| Maybe::Some(tensor.into_dispatch()))
}

fn shape_of(layer: &Layer, input: &Tensor<4>) -> Conv {
    Conv { input: Window::new(input.dims(), layer.kernel, layer.stride, layer.padding), outputs: layer.outputs }
}

/// Convolves, adds the bias and `residual`, and applies a ReLU if asked.
pub fn conv(layer: &Layer, filters: &Filters, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
    if is_gpu() {
        stock::conv(layer, filters, input, residual, relu)
    } else {
        tuned_conv(layer, filters, input, residual, relu)
    }
}

pub(crate) fn tuned_conv(
    layer: &Layer,
    filters: &Filters,
    input: Tensor<4>,
    residual: Option<Tensor<4>>,
    relu: bool,
) -> Tensor<4> {
    let shape = shape_of(layer, &input);
    Tensor::from_dispatch(Dispatch::tuned_conv(
        input.into_dispatch(),
        filters.weight.clone().into_dispatch(),
        maybe(filters.bias.clone()),
        maybe(residual),
        shape,
        relu,
        filters.packed.clone(),
    ))
}

/// [`conv`] with a ReLU and then [`max_pool`], without the large tensor between them.
pub fn conv_pooled(layer: &Layer, filters: &Filters, input: Tensor<4>, pool: Pool) -> Tensor<4> {
    let Some(bias) = filters.bias.clone().filter(|_| !is_gpu()) else {
        return max_pool(conv(layer, filters, input, None, true), pool);
    };
    let shape = shape_of(layer, &input);
    let weight = filters.weight.clone().into_dispatch();
    let pool = pool.over(shape.input.out_shape(shape.outputs));
    let packed = filters.packed.clone();
    Tensor::from_dispatch(Dispatch::tuned_conv_pooled(
        input.into_dispatch(),
        weight,
        bias.into_dispatch(),
        shape,
        pool,
        packed,
    ))
}

/// Normalises by the batch's own statistics. Gives the output, the mean and the biased variance.
pub fn batch_norm(
    input: Tensor<4>,
    scale: Tensor<1>,
    shift: Tensor<1>,
    residual: Option<Tensor<4>>,
    relu: bool,
) -> (Tensor<4>, Tensor<1>, Tensor<1>) {
    if is_gpu() {
        return stock::batch_norm(input, scale, shift, residual, relu);
    }
    let scale = scale.into_dispatch();
    let shift = shift.into_dispatch();
    let (output, mean, variance) =
        Dispatch::tuned_batch_norm(input.into_dispatch(), scale, shift, maybe(residual), relu);
    (Tensor::from_dispatch(output), Tensor::from_dispatch(mean), Tensor::from_dispatch(variance))
}

/// [`batch_norm`] with a ReLU and then [`max_pool`], in fewer passes over the input.
pub fn batch_norm_pooled(
    input: Tensor<4>,
    scale: Tensor<1>,
    shift: Tensor<1>,
    pool: Pool,
) -> (Tensor<4>, Tensor<1>, Tensor<1>) {
    if is_gpu() {
        return stock::batch_norm_pooled(input, scale, shift, pool);
    }
    let window = pool.over(input.dims());
    let scale = scale.into_dispatch();
    let shift = shift.into_dispatch();
    let (output, mean, variance) = Dispatch::tuned_batch_norm_pooled(input.into_dispatch(), scale, shift, window);
    (Tensor::from_dispatch(output), Tensor::from_dispatch(mean), Tensor::from_dispatch(variance))
}

pub fn max_pool(input: Tensor<4>, pool: Pool) -> Tensor<4> {
    if is_gpu() { stock::max_pool(input, pool) } else { tuned_max_pool(input, pool) }
}

pub(crate) fn tuned_max_pool(input: Tensor<4>, pool: Pool) -> Tensor<4> {
    let window = pool.over(input.dims());
    Tensor::from_dispatch(Dispatch::tuned_max_pool(input.into_dispatch(), window))
}

/// Each row of the result is a weighted sum of the input's rows, whose length is a multiple of 64.
pub fn blend(input: Tensor<2>, blend: Blend) -> Tensor<2> {
    if is_gpu() {
        return stock::blend(input, &blend);
    }
    Tensor::from_dispatch(Dispatch::tuned_blend(input.into_dispatch(), blend.into()))
}

/// The parametric ReLU. `slope` holds one number, which all channels share.
pub fn prelu(input: Tensor<4>, slope: Tensor<1>) -> Tensor<4> {
    if is_gpu() {
        return stock::prelu(input, slope);
    }
    Tensor::from_dispatch(Dispatch::tuned_prelu(input.into_dispatch(), slope.into_dispatch()))
}

/// One AdamW step. `state` and the result hold the values and the two moments of their gradient.
pub fn adamw(update: AdamW, gradient: Tensor<1>, state: [Tensor<1>; 3]) -> [Tensor<1>; 3] {
    if is_gpu() {
        return stock::adamw(update, gradient, state);
    }
    let [values, mean, square] = state.map(Tensor::into_dispatch);
    <[_; 3]>::from(Dispatch::tuned_adamw(gradient.into_dispatch(), values, mean, square, update))
        .map(Tensor::from_dispatch)
}

//! The operations of the networks: tuned on the CPU, and Burn's own on a GPU.

use burn::{backend::Dispatch, tensor::Tensor};
pub use whyslide_kernels::{AdamW, Blend};
use whyslide_kernels::{Conv, Window};

use crate::{
    Layer,
    device::is_gpu,
    extension::{Maybe, PackedOnce, Tuned},
    stock,
};

fn maybe<const D: usize>(tensor: Option<Tensor<D>>) -> Maybe<Dispatch> {
    tensor.map_or(Maybe::None, |tensor| Maybe::Some(tensor.into_dispatch()))
}

/// A layer's filters, flattened from `[kernel, kernel, inputs, outputs]`, and its bias.
pub struct Filters {
    pub(crate) weight: Tensor<1>,
    pub(crate) bias: Option<Tensor<1>>,
    packed: PackedOnce,
}

impl Filters {
    pub fn new(weight: Tensor<1>, bias: Option<Tensor<1>>) -> Self {
        Self { weight, bias, packed: PackedOnce::default() }
    }
}

fn shape_of(layer: &Layer, input: &Tensor<4>) -> Conv {
    Conv { input: Window::new(input.dims(), layer.kernel, layer.stride, layer.padding), outputs: layer.outputs }
}

pub fn conv(layer: &Layer, filters: &Filters, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
    if is_gpu() {
        return stock::conv(layer, filters, input, residual, relu);
    }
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
    let (shape, weight) = (shape_of(layer, &input), filters.weight.clone().into_dispatch());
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
    let (scale, shift) = (scale.into_dispatch(), shift.into_dispatch());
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
    let (window, scale, shift) = (pool.over(input.dims()), scale.into_dispatch(), shift.into_dispatch());
    let (output, mean, variance) = Dispatch::tuned_batch_norm_pooled(input.into_dispatch(), scale, shift, window);
    (Tensor::from_dispatch(output), Tensor::from_dispatch(mean), Tensor::from_dispatch(variance))
}

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Pool {
    pub(crate) fn over(self, shape: [usize; 4]) -> Window {
        Window::new(shape, self.kernel, self.stride, self.padding)
    }
}

pub fn max_pool(input: Tensor<4>, pool: Pool) -> Tensor<4> {
    if is_gpu() {
        return stock::max_pool(input, pool);
    }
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

/// `slope` holds one number.
pub fn prelu(input: Tensor<4>, slope: Tensor<1>) -> Tensor<4> {
    if is_gpu() {
        return stock::prelu(input, slope);
    }
    Tensor::from_dispatch(Dispatch::tuned_prelu(input.into_dispatch(), slope.into_dispatch()))
}

/// Updates values and their two moments.
pub fn adamw(update: AdamW, gradient: Tensor<1>, state: [Tensor<1>; 3]) -> [Tensor<1>; 3] {
    if is_gpu() {
        return stock::adamw(update, gradient, state);
    }
    let [values, mean, square] = state.map(Tensor::into_dispatch);
    <[_; 3]>::from(Dispatch::tuned_adamw(gradient.into_dispatch(), values, mean, square, update))
        .map(Tensor::from_dispatch)
}

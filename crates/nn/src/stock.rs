//! Each tuned operation, written with Burn's stock operations. These run on a GPU, and the tuned ones are tested
//! against them.

use burn::tensor::{
    Int, Tensor, TensorData, activation, module,
    ops::{ConvOptions, MaxPoolOptions},
};
use whyslide_kernels::{AdamW, Blend, NORM_EPSILON};

use crate::{Layer, filters::Filters, layer::Pool, tensor_beside};

fn channels_first(images: Tensor<4>) -> Tensor<4> {
    images.permute([0, 3, 1, 2])
}

fn channels_last(images: Tensor<4>) -> Tensor<4> {
    images.permute([0, 2, 3, 1])
}

fn epilogue(output: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
    let sum = match residual {
        Some(residual) => output + residual,
        None => output,
    };
    if relu { activation::relu(sum) } else { sum }
}

pub fn conv(layer: &Layer, filters: &Filters, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
    let &Layer { inputs, outputs, kernel, stride, padding, .. } = layer;
    let [batch, height, width, _] = input.dims();
    let weight = filters.weight.clone();
    let bias = filters.bias.clone();
    let [rows, columns] = [height, width].map(|size| (size + 2 * padding - kernel) / stride + 1);
    let is_plain_product = padding == 0 && (kernel == 1 && stride == 1 || (height, width) == (kernel, kernel));
    let output = if is_plain_product {
        let depth = kernel * kernel * inputs;
        let product = input.reshape([batch * rows * columns, depth]).matmul(weight.reshape([depth, outputs]));
        let sum = match bias {
            Some(bias) => product + bias.unsqueeze(),
            None => product,
        };
        sum.reshape([batch, rows, columns, outputs])
    } else {
        let weight = weight.reshape([kernel, kernel, inputs, outputs]).permute([3, 2, 0, 1]);
        channels_last(module::conv2d(
            channels_first(input),
            weight,
            bias,
            ConvOptions::new([stride; 2], [padding; 2], [1, 1], 1),
        ))
    };
    epilogue(output, residual, relu)
}

pub fn batch_norm(
    input: Tensor<4>,
    scale: Tensor<1>,
    shift: Tensor<1>,
    residual: Option<Tensor<4>>,
    relu: bool,
) -> (Tensor<4>, Tensor<1>, Tensor<1>) {
    let normalised = module::batch_norm_train(channels_first(input), scale, shift, NORM_EPSILON.into());
    (epilogue(channels_last(normalised.output), residual, relu), normalised.mean, normalised.variance)
}

pub fn batch_norm_pooled(
    input: Tensor<4>,
    scale: Tensor<1>,
    shift: Tensor<1>,
    pool: Pool,
) -> (Tensor<4>, Tensor<1>, Tensor<1>) {
    let (output, mean, variance) = batch_norm(input, scale, shift, None, true);
    (max_pool(output, pool), mean, variance)
}

pub fn max_pool(input: Tensor<4>, Pool { kernel, stride, padding }: Pool) -> Tensor<4> {
    let options = MaxPoolOptions::new([kernel; 2]).with_stride([stride; 2]).with_padding([padding; 2]);
    channels_last(module::max_pool2d(channels_first(input), options))
}

/// Adds one tap of every row at a time, so that memory use stays close to the size of the result.
pub fn blend(input: Tensor<2>, blend: &Blend) -> Tensor<2> {
    let rows = blend.rows();
    let term = |tap: usize| {
        let taps =
            (0..rows).map(|row| blend.taps_of(row).get(tap).map_or((0, 0.), |&(from, weight)| (from as i32, weight)));
        let (from, weights): (Vec<i32>, Vec<f32>) = taps.unzip();
        let from = Tensor::<1, Int>::from_data(TensorData::new(from, [rows]), &input.device());
        input.clone().select(0, from) * tensor_beside(&input, weights, [rows, 1])
    };
    let most = (0..rows).map(|row| blend.taps_of(row).len()).max().unwrap_or(0);
    (1..most).map(term).fold(term(0), Tensor::add)
}

pub fn prelu(input: Tensor<4>, slope: Tensor<1>) -> Tensor<4> {
    activation::prelu(input, slope)
}

pub fn adamw(update: AdamW, gradient: Tensor<1>, [values, mean, square]: [Tensor<1>; 3]) -> [Tensor<1>; 3] {
    let [first, second] = AdamW::BETAS;
    let [rate, square_scale, kept] = update.factors();
    let mean = mean * first + gradient.clone() * (1. - first);
    let square = square * second + gradient.square() * (1. - second);
    [values * kept - mean.clone() * rate / ((square.clone() * square_scale).sqrt() + AdamW::EPSILON), mean, square]
}

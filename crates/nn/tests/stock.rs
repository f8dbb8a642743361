//! The tuned operations against stock Burn, forward and backward, over seeded random shapes.

use burn::tensor::{
    module,
    ops::{ConvOptions, MaxPoolOptions},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_nn::{
    Layer, Tensor, activation,
    ops::{self, Filters, Pool},
    tensor, tensor_beside, values,
};

fn random<const D: usize>(rng: &mut ChaCha8Rng, shape: [usize; D]) -> Tensor<D> {
    tensor((0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.)).collect(), shape)
}

fn channels_first(images: Tensor<4>) -> Tensor<4> {
    images.permute([0, 3, 1, 2])
}

fn channels_last(images: Tensor<4>) -> Tensor<4> {
    images.permute([0, 2, 3, 1])
}

/// The output of `function`, then the gradient of a fixed mix of that output for each input.
fn with_gradients<const N: usize>(
    inputs: &[Tensor<4>; N],
    function: impl Fn([Tensor<4>; N]) -> Tensor<4>,
) -> Vec<Vec<f32>> {
    let inputs = inputs.clone().map(|input| input.autodiff().require_grad());
    let output = function(inputs.clone());
    let mix = (0..output.dims().iter().product()).map(|index: usize| (index as f32).sin()).collect();
    let gradients = (tensor_beside(&output, mix, output.dims()) * output.clone()).sum().backward();
    [values(output)].into_iter().chain(inputs.map(|input| values(input.grad(&gradients).unwrap()))).collect()
}

#[track_caller]
fn assert_agree(tuned: Vec<Vec<f32>>, stock: Vec<Vec<f32>>, case: impl std::fmt::Debug) {
    for (part, (tuned, stock)) in tuned.iter().zip(&stock).enumerate() {
        let largest = stock.iter().fold(1e-2f32, |most, value| most.max(value.abs()));
        assert_eq!(tuned.len(), stock.len());
        assert!(tuned.iter().zip(stock).all(|(a, b)| (a - b).abs() <= 2e-4 * largest), "part {part} of {case:?}");
    }
}

fn random_shape(rng: &mut ChaCha8Rng) -> [usize; 4] {
    [
        rng.random_range(1..4),
        rng.random_range(3..19),
        rng.random_range(3..19),
        *[3, 16, 21, 32, 64].choose(rng).unwrap(),
    ]
}

#[test]
fn convolution() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for _ in 0..40 {
        let (shape, outputs) = (random_shape(rng), *[1, 16, 20, 80].choose(rng).unwrap());
        let (kernel, stride) = *[(3, 1), (3, 1), (5, 1), (3, 2), (1, 1), (1, 2), (7, 2)].choose(rng).unwrap();
        let layer = Layer::new("layer", shape[3], outputs, kernel).with_stride(stride);
        let out_shape = [shape[0], shape[1].div_ceil(stride), shape[2].div_ceil(stride), outputs];
        let inputs =
            [shape, [kernel, kernel, shape[3], outputs], [1, 1, 1, outputs], out_shape].map(|shape| random(rng, shape));
        let tuned = with_gradients(&inputs, |[input, weight, bias, residual]| {
            ops::conv(
                &layer,
                &Filters::new(weight.flatten(0, 3), Some(bias.flatten(0, 3))),
                input,
                Some(residual),
                false,
            )
        });
        let stock = with_gradients(&inputs, |[input, weight, bias, residual]| {
            let options = ConvOptions::new([stride; 2], [kernel / 2; 2], [1, 1], 1);
            channels_last(module::conv2d(
                channels_first(input),
                weight.permute([3, 2, 0, 1]),
                Some(bias.flatten(0, 3)),
                options,
            )) + residual
        });
        assert_agree(tuned, stock, (&layer, shape));
    }
}

#[test]
fn batch_norm() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for case in 0..24 {
        let (shape, relu) = (random_shape(rng), case % 2 == 0);
        let inputs = [shape, [1, 1, 1, shape[3]], [1, 1, 1, shape[3]], shape].map(|shape| random(rng, shape));
        let tuned = with_gradients(&inputs, |[input, scale, shift, residual]| {
            ops::batch_norm(input, scale.flatten(0, 3), shift.flatten(0, 3), Some(residual), relu).0
        });
        let stock = with_gradients(&inputs, |[input, scale, shift, residual]| {
            let normalised =
                module::batch_norm_train(channels_first(input), scale.flatten(0, 3), shift.flatten(0, 3), 1e-5);
            let sum = channels_last(normalised.output) + residual;
            if relu { activation::relu(sum) } else { sum }
        });
        assert_agree(tuned, stock, shape);
    }
}

#[test]
fn prelu() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    for _ in 0..12 {
        let inputs = [random_shape(rng), [1; 4]].map(|shape| random(rng, shape));
        let tuned = with_gradients(&inputs, |[input, slope]| ops::prelu(input, slope.flatten(0, 3)));
        let stock = with_gradients(&inputs, |[input, slope]| activation::prelu(input, slope.flatten(0, 3)));
        assert_agree(tuned, stock, inputs[0].dims());
    }
}

#[test]
fn max_pool() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for _ in 0..24 {
        let (shape, (kernel, stride, padding)) =
            (random_shape(rng), *[(3, 2, 1), (2, 2, 0), (3, 1, 1)].choose(rng).unwrap());
        let inputs = [random(rng, shape)];
        let options = || MaxPoolOptions::new([kernel; 2]).with_stride([stride; 2]).with_padding([padding; 2]);
        let tuned = with_gradients(&inputs, |[input]| ops::max_pool(input, Pool { kernel, stride, padding }));
        let stock =
            with_gradients(&inputs, |[input]| channels_last(module::max_pool2d(channels_first(input), options())));
        assert_agree(tuned, stock, (shape, kernel));
    }
}

//! The tuned operations against stock Burn, forward and backward, over seeded random shapes.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_nn::{
    Layer, Tensor,
    ops::{self, AdamW, Blend, Filters, Pool},
    stock, tensor, tensor_beside, values,
};

fn random<const D: usize>(rng: &mut ChaCha8Rng, shape: [usize; D]) -> Tensor<D> {
    tensor((0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.)).collect(), shape)
}

/// The output of `function`, followed by each input's gradient of a fixed weighted sum of that output.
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
    assert_eq!(tuned.len(), stock.len());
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
        let shape = random_shape(rng);
        let outputs = *[1, 16, 20, 80].choose(rng).unwrap();
        let (kernel, stride) = *[(3, 1), (3, 1), (5, 1), (3, 2), (1, 1), (1, 2), (7, 2)].choose(rng).unwrap();
        let layer = Layer::new("layer", shape[3], outputs, kernel).with_stride(stride);
        let out_shape = [shape[0], shape[1].div_ceil(stride), shape[2].div_ceil(stride), outputs];
        let inputs =
            [shape, [kernel, kernel, shape[3], outputs], [1, 1, 1, outputs], out_shape].map(|shape| random(rng, shape));
        let [tuned, stock] = [ops::conv, stock::conv].map(|conv| {
            with_gradients(&inputs, |[input, weight, bias, residual]| {
                let filters = Filters::new(weight.flatten(0, 3), Some(bias.flatten(0, 3)));
                // Rounding can move a ReLU's input across zero, so the ReLU is tested on one output channel, where that
                // is rare.
                conv(&layer, &filters, input, Some(residual), outputs == 1)
            })
        });
        assert_agree(tuned, stock, (&layer, shape));
    }
}

#[test]
fn batch_norm() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for case in 0..24 {
        let shape = random_shape(rng);
        let relu = case % 2 == 0;
        let inputs = [shape, [1, 1, 1, shape[3]], [1, 1, 1, shape[3]], shape].map(|shape| random(rng, shape));
        let [tuned, stock] = [ops::batch_norm, stock::batch_norm].map(|batch_norm| {
            with_gradients(&inputs, |[input, scale, shift, residual]| {
                batch_norm(input, scale.flatten(0, 3), shift.flatten(0, 3), Some(residual), relu).0
            })
        });
        assert_agree(tuned, stock, shape);
    }
}

#[test]
fn batch_norm_pooled() {
    let rng = &mut ChaCha8Rng::seed_from_u64(7);
    for _ in 0..24 {
        let shape = random_shape(rng);
        let pool = Pool { kernel: 3, stride: 2, padding: 1 };
        let inputs = [shape, [1, 1, 1, shape[3]], [1, 1, 1, shape[3]]].map(|shape| random(rng, shape));
        let [tuned, stock] = [ops::batch_norm_pooled, stock::batch_norm_pooled].map(|pooled| {
            with_gradients(&inputs, |[input, scale, shift]| {
                pooled(input, scale.flatten(0, 3), shift.flatten(0, 3), pool).0
            })
        });
        assert_agree(tuned, stock, shape);
    }
}

#[test]
fn prelu() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    for _ in 0..12 {
        let inputs = [random_shape(rng), [1; 4]].map(|shape| random(rng, shape));
        let [tuned, stock] = [ops::prelu, stock::prelu]
            .map(|prelu| with_gradients(&inputs, |[input, slope]| prelu(input, slope.flatten(0, 3))));
        assert_agree(tuned, stock, inputs[0].dims());
    }
}

#[test]
fn max_pool() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for _ in 0..24 {
        let shape = random_shape(rng);
        let (kernel, stride, padding) = *[(3, 2, 1), (2, 2, 0), (3, 1, 1), (1, 2, 0)].choose(rng).unwrap();
        let inputs = [random(rng, shape)];
        let pool = Pool { kernel, stride, padding };
        let [tuned, stock] =
            [ops::max_pool, stock::max_pool].map(|max_pool| with_gradients(&inputs, |[input]| max_pool(input, pool)));
        assert_agree(tuned, stock, (shape, kernel));
    }
}

#[test]
fn blend() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    let mut blend = Blend::default();
    for _ in 0..50 {
        blend.push_row((0..rng.random_range(0..5)).map(|_| (rng.random_range(0..30), rng.random())));
    }
    let inputs = [random(rng, [1, 5, 6, 64])];
    let tuned = with_gradients(&inputs, |[input]| ops::blend(input.flatten(0, 2), blend.clone()).unsqueeze());
    let stock = with_gradients(&inputs, |[input]| stock::blend(input.flatten(0, 2), &blend).unsqueeze());
    assert_agree(tuned, stock, "blend");
}

#[test]
fn adamw() {
    let rng = &mut ChaCha8Rng::seed_from_u64(6);
    let [gradient, start, mean, root] = [(); 4].map(|()| random(rng, [70]));
    let update = AdamW { step: 3, learning_rate: 0.1, weight_decay: 0.5 };
    let state = [start, mean, root.square()];
    let [tuned, stock] =
        [ops::adamw, stock::adamw].map(|adamw| adamw(update, gradient.clone(), state.clone()).map(values).into());
    assert_agree(tuned, stock, update);
}

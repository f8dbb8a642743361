//! Each kernel against a plain version of itself, over seeded random shapes.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use whyslide_kernels::*;

fn random(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{case:?}");
    let largest = expected.iter().fold(1e-3f32, |most, value| most.max(value.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= 1e-4 * largest, "{case:?}: {found} is not {expected} at {index}");
    }
}

/// Every (output pixel, tap, input pixel) of a window.
fn connections(window: Window) -> Vec<(usize, usize, usize)> {
    let (height, width) = (window.out_height(), window.out_width());
    let mut found = Vec::new();
    for pixel in 0..window.batch * height * width {
        for tap in 0..window.kernel * window.kernel {
            let y = (pixel / width % height * window.stride + tap / window.kernel).wrapping_sub(window.padding);
            let x = (pixel % width * window.stride + tap % window.kernel).wrapping_sub(window.padding);
            if y < window.height && x < window.width {
                found.push((pixel, tap, (pixel / width / height * window.height + y) * window.width + x));
            }
        }
    }
    found
}

fn random_conv(rng: &mut ChaCha8Rng, winograd: bool) -> Conv {
    let widths: &[usize] = if winograd { &[16, 32, 48, 64, 80, 144] } else { &[1, 3, 7, 16, 33, 64, 70] };
    let (kernel, stride) =
        if winograd { (*[3, 5].choose(rng).unwrap(), 1) } else { (rng.random_range(1..=5), rng.random_range(1..=3)) };
    let mut side = || rng.random_range(kernel..22);
    let size = [side() % 4 + 1, side(), side(), *widths.choose(rng).unwrap()];
    Conv {
        input: Window::new(size, kernel, stride, rng.random_range(0..kernel)),
        outputs: *widths.choose(rng).unwrap(),
    }
}

#[test]
fn convolution_and_its_gradients_match_the_definition() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let wide = Conv { input: Window::new([1, 9, 230, 16], 3, 1, 1), outputs: 16 };
    let tall = Conv { input: Window::new([2, 170, 21, 3], 7, 2, 3), outputs: 80 };
    let stems = [([1, 1, 1, 3], 3), ([2, 9, 101, 3], 3), ([1, 14, 7, 2], 0), ([1, 23, 50, 5], 6)];
    let stems = stems.map(|(size, padding)| Conv { input: Window::new(size, 7, 2, padding), outputs: 32 });
    // These are deep and wide enough to exercise every way in which a plain product is cut into blocks.
    let products = [([1, 17, 18, 530], 1, 1, 70), ([1, 9, 7, 600], 1, 2, 230), ([13, 7, 7, 24], 7, 1, 130)];
    let products =
        products.map(|(size, kernel, stride, outputs)| Conv { input: Window::new(size, kernel, stride, 0), outputs });
    for case in 0..120 {
        let shape = [&[wide, tall][..], &stems, &products]
            .concat()
            .get(case)
            .copied()
            .unwrap_or_else(|| random_conv(rng, case % 3 == 0));
        let window = shape.input;
        let inputs = shape.input.channels;
        let outputs = shape.outputs;
        let out_len = window.out_shape(outputs).iter().product();
        let input = random(rng, window.batch * window.height * window.width * inputs);
        let weights = random(rng, window.kernel * window.kernel * inputs * outputs);
        let bias = random(rng, outputs);
        let residual = random(rng, out_len);
        let gradient = random(rng, out_len);

        let mut output = vec![0.; out_len];
        let mut input_gradient = vec![0.; input.len()];
        let mut weight_gradient = vec![0.; weights.len()];
        for (to, tap, from) in connections(window) {
            for (i, o) in (0..inputs).flat_map(|i| (0..outputs).map(move |o| (i, o))) {
                let to = to * outputs + o;
                let weight = (tap * inputs + i) * outputs + o;
                let from = from * inputs + i;
                output[to] += input[from] * weights[weight];
                input_gradient[from] += gradient[to] * weights[weight];
                weight_gradient[weight] += gradient[to] * input[from];
            }
        }
        let with_epilogue: Vec<f32> =
            (0..out_len).map(|i| (output[i] + bias[i % outputs] + residual[i]).max(0.)).collect();

        let packed = PackedWeights::new(shape, &weights);
        let epilogue = Epilogue { bias: Some(&bias), residual: Some(&residual), relu: true };
        assert_close(&conv(shape, &input, &packed, Epilogue::default()), &output, shape);
        assert_close(&conv(shape, &input, &packed, epilogue), &with_epilogue, shape);
        let side = window.out_height().min(window.out_width()).min(2 + case % 2);
        let pool = Window::new(window.out_shape(outputs), side, 2, side / 3);
        let rectified: Vec<f32> = (0..out_len).map(|i| (output[i] + bias[i % outputs]).max(0.)).collect();
        assert_close(&conv_pooled(shape, &input, &packed, &bias, pool), &max_pool(pool, &rectified), shape);
        assert_close(&conv_input_gradient(shape, &weights, &gradient), &input_gradient, shape);
        assert_close(&conv_weight_gradient(shape, &input, &gradient), &weight_gradient, shape);
    }
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for stride in [1, 2] {
        let shape = Conv { input: Window::new([9, 30, 27, 32], 3, stride, 1), outputs: 80 };
        let input = random(rng, 9 * 30 * 27 * 32);
        let weights = random(rng, 9 * 32 * 80);
        let [one, five] = [1, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let output = conv(shape, &input, &PackedWeights::new(shape, &weights), Epilogue::default());
                let normalised = batch_norm(&output, &[1.; 80], &[0.; 80], None, true).0;
                [
                    conv_input_gradient(shape, &weights, &output),
                    conv_weight_gradient(shape, &input, &output),
                    normalised,
                ]
            })
        });
        assert!(one == five);
    }
}

#[test]
fn pooling_gives_ties_to_the_first_value() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for _ in 0..60 {
        let Window { batch, height, width, channels, kernel, stride, .. } = random_conv(rng, false).input;
        let window = Window::new([batch, height, width, channels], kernel, stride, rng.random_range(0..=kernel / 2));
        let input: Vec<f32> = random(rng, batch * height * width * channels).iter().map(|x| (x * 2.).round()).collect();
        let gradient = random(rng, window.out_shape(channels).iter().product());
        let mut best = vec![(f32::NEG_INFINITY, 0); gradient.len()];
        for (to, _, from) in connections(window) {
            for (best, from) in best[to * channels..][..channels].iter_mut().zip(from * channels..) {
                if input[from] > best.0 {
                    *best = (input[from], from);
                }
            }
        }
        let mut input_gradient = vec![0.; input.len()];
        best.iter().zip(&gradient).for_each(|(best, gradient)| input_gradient[best.1] += gradient);

        let (output, argmax) = max_pool_with_argmax(window, &input);
        assert_eq!(output, best.iter().map(|best| best.0).collect::<Vec<_>>());
        assert_eq!(max_pool(window, &input), output);
        assert_close(&max_pool_gradient(window, &argmax, &gradient), &input_gradient, window);
    }
}

#[test]
fn the_variance_survives_a_large_mean() {
    let input: Vec<f32> = (0..1000).map(|index| 10_000. + (index % 2) as f32).collect();
    let (_, statistics) = batch_norm(&input, &[1.], &[0.], None, false);
    assert_eq!((statistics.mean[0], statistics.variance[0]), (10_000.5, 0.25));
}

#[test]
fn a_blend_and_its_transpose_are_their_matrices() {
    let rng = &mut ChaCha8Rng::seed_from_u64(9);
    for (inputs, rows, channels) in [(1, 1, 64), (40, 450, 128), (300, 7, 64)] {
        let input = random(rng, inputs * channels);
        let gradient = random(rng, rows * channels);
        let mut blend = Blend::default();
        let mut output = vec![0.; gradient.len()];
        let mut input_gradient = vec![0.; input.len()];
        for row in 0..rows {
            let taps: Vec<(usize, f32)> =
                (0..rng.random_range(0..6)).map(|_| (rng.random_range(0..inputs), rng.random())).collect();
            for (&(from, weight), channel) in taps.iter().flat_map(|tap| (0..channels).map(move |c| (tap, c))) {
                output[row * channels + channel] += weight * input[from * channels + channel];
                input_gradient[from * channels + channel] += weight * gradient[row * channels + channel];
            }
            blend.push_row(taps);
        }
        assert_close(&blend.apply(&input, channels), &output, rows);
        assert_close(&blend.transposed(inputs).apply(&gradient, channels), &input_gradient, rows);
    }
}

#[test]
#[ignore = "needs a processor with VNNI"]
fn int8_matches_f32_within_the_quantization_error() {
    assert!(has_vnni(), "this processor has no VNNI instructions");
    let rng = &mut ChaCha8Rng::seed_from_u64(9);
    let maps = |rng: &mut ChaCha8Rng, shape: [usize; 4], border: usize, zero_point: f32| {
        let quantized: Vec<u8> = (0..shape.iter().product()).map(|_| rng.random()).collect();
        let quantization: Vec<_> =
            (0..shape[3]).map(|_| Quantization { zero_point, scale: rng.random_range(0.002..0.006) }).collect();
        let floats = quantized
            .iter()
            .zip(quantization.iter().cycle())
            .map(|(&value, quantization)| (f32::from(value) - zero_point) * quantization.scale);
        let floats = floats.collect::<Vec<_>>();
        let maps = QuantizedMaps::new(&quantized, shape, border, quantization.into());
        assert_eq!(maps.dequantize(), floats);
        maps
    };
    for case in 0..60 {
        let (kernel, stride, inputs) = *[(7, 2, 3), (3, 1, 64), (3, 2, 5), (1, 2, 128), (3, 1, 1)].choose(rng).unwrap();
        let outputs = *[64, 192].choose(rng).unwrap();
        let relu = case % 3 > 0;
        let size = [rng.random_range(1..4), rng.random_range(1..40), rng.random_range(1..30), inputs];
        let shape = Conv { input: Window::new(size, kernel, stride, kernel / 2), outputs };
        let input = maps(rng, size, 3, [0., 117.][case % 2]);
        let residual = (case % 4 > 1).then(|| maps(rng, shape.input.out_shape(outputs), 1, [0., 128.][case / 4 % 2]));
        let weights = random(rng, kernel * kernel * inputs * outputs);
        let bias = random(rng, outputs);

        let added = residual.as_ref().map(QuantizedMaps::dequantize);
        let epilogue = Epilogue { bias: Some(&bias), residual: added.as_deref(), relu };
        let expected = conv(shape, &input.dequantize(), &PackedWeights::new(shape, &weights), epilogue);
        // The range is short of the largest results, which must then saturate and not wrap around.
        let most = 0.8 * expected.iter().fold(0f32, |most, value| most.max(value.abs()));
        let quantization: Vec<_> =
            (0..outputs).map(|_| Quantization::from_range(most * rng.random_range(0.9..1.), relu)).collect();
        let filters = QuantizedFilters::new(
            &weights,
            &bias,
            input.quantization(),
            residual.as_ref().map(QuantizedMaps::quantization),
            quantization.clone().into(),
        );
        let output = input.conv(shape.input, &filters, residual.as_ref());
        for ((found, expected), Quantization { zero_point, scale }) in
            output.dequantize().iter().zip(&expected).zip(quantization.iter().cycle())
        {
            let expected = expected.clamp(-zero_point * scale, (255. - zero_point) * scale);
            assert!((found - expected).abs() < 0.03 * most, "{shape:?}: {found} is not {expected}");
        }
        if relu {
            let pool = Window::new(output.shape(), 3, 2, 1);
            assert_eq!(output.max_pool(pool).dequantize(), max_pool(pool, &output.dequantize()), "{shape:?}");
        }
    }
}

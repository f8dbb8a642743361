//! What differs between scanners: focus, sharpening, colour resolution, flare and noise.

use rand::{Rng, RngExt};

pub(super) fn scan(mut light: Vec<f32>, side: usize, mpp: f32, rng: &mut impl Rng, pixels: &mut [u8]) {
    let effect: f32 = rng.random();
    if effect < 0.3 {
        light = blurred(&light, side, rng.random_range(0.1..0.35) / mpp);
    } else if effect < 0.55 {
        let (soft, amount) = (blurred(&light, side, 1.), rng.random_range(0.2..1.2));
        light.iter_mut().zip(soft).for_each(|(value, soft)| *value += amount * (*value - soft));
    } else if effect < 0.7 {
        // JPEG keeps brightness sharp and smears colour.
        let soft = blurred(&light, side, 0.4 / mpp);
        for (pixel, soft) in light.chunks_exact_mut(3).zip(soft.chunks_exact(3)) {
            let detail = (pixel.iter().sum::<f32>() - soft.iter().sum::<f32>()) / 3.;
            pixel.iter_mut().zip(soft).for_each(|(value, soft)| *value = soft + detail);
        }
    }
    let (black, white) = (rng.random_range(-12.0..20.), rng.random_range(235.0..265.));
    let noise = if rng.random() { rng.random_range(0.0..0.08) } else { 0. };
    rng.fill_bytes(pixels);
    for (pixel, value) in pixels.iter_mut().zip(light) {
        *pixel = (black + value * (white - black) / 255. + noise * (f32::from(*pixel) - 127.5) + 0.5) as u8;
    }
}

/// A Gaussian of five taps, with `sigma` in pixels. The outermost two rows and columns stay sharp along that axis.
fn blurred(light: &[f32], side: usize, sigma: f32) -> Vec<f32> {
    let [near, far] = [1., 4.].map(|square: f32| (-square / (2. * sigma * sigma)).exp());
    let total = 1. + 2. * (near + far);
    let along = |values: &[f32], result: &mut [f32], step: usize| {
        for index in 2 * step..values.len().saturating_sub(2 * step) {
            let pair = |distance: usize| values[index - distance] + values[index + distance];
            result[index] = (values[index] + near * pair(step) + far * pair(2 * step)) / total;
        }
    };
    let mut across = light.to_vec();
    light.chunks(side * 3).zip(across.chunks_mut(side * 3)).for_each(|(row, result)| along(row, result, 3));
    let mut result = across.clone();
    along(&across, &mut result, side * 3);
    result
}

//! What differs between scanners: focus, sharpening, lamp, noise, magnification and compression.

use std::ops::Range;

use image::{
    ImageFormat, RgbImage,
    codecs::jpeg::JpegEncoder,
    imageops::{FilterType, resize},
};
use rand::{Rng, RngExt};

/// The scales of scans at 20×, in µm/px.
pub const SCANS_AT_20X: Range<f32> = 0.42..0.58;

/// Turns a square of light into 8-bit pixels. With `at_20x` they keep only the detail of such a scan.
pub(super) fn scan(light: Vec<f32>, side: usize, mpp: f32, at_20x: bool, rng: &mut impl Rng, pixels: &mut [u8]) {
    let mut image = RgbImage::new(side as u32, side as u32);
    expose(&focused(light, side, mpp, rng), rng, &mut image);
    if at_20x {
        let reduced = (side as f32 * mpp / rng.random_range(SCANS_AT_20X)).round() as u32;
        let filter = if rng.random() { FilterType::Triangle } else { FilterType::Lanczos3 };
        image = resize(&image, reduced, reduced, filter);
    }
    if rng.random_bool(if at_20x { 0.7 } else { 0.3 }) {
        // Many slides are stored at quality 30.
        image = compressed(&image, rng.random_range(25..90));
    }
    if at_20x {
        // Slides are enlarged with this filter too.
        image = resize(&image, side as u32, side as u32, FilterType::CatmullRom);
    }
    pixels.copy_from_slice(&image);
}

fn focused(mut light: Vec<f32>, side: usize, mpp: f32, rng: &mut impl Rng) -> Vec<f32> {
    let effect: f32 = rng.random();
    if effect < 0.3 {
        light = blurred(&light, side, rng.random_range(0.1..0.35) / mpp);
    } else if effect < 0.55 {
        let soft = blurred(&light, side, 1.);
        let amount = rng.random_range(0.2..1.2);
        light.iter_mut().zip(soft).for_each(|(value, soft)| *value += amount * (*value - soft));
    } else if effect < 0.7 {
        // Many scanners store colour at half the resolution of brightness.
        let soft = blurred(&light, side, 0.4 / mpp);
        for (pixel, soft) in light.chunks_exact_mut(3).zip(soft.chunks_exact(3)) {
            let detail = (pixel.iter().sum::<f32>() - soft.iter().sum::<f32>()) / 3.;
            pixel.iter_mut().zip(soft).for_each(|(value, soft)| *value = soft + detail);
        }
    }
    light
}

/// Adds flare, the lamp's brightness and colour, and noise.
fn expose(light: &[f32], rng: &mut impl Rng, pixels: &mut [u8]) {
    let black = rng.random_range(-12.0..20.);
    let mut white = [rng.random_range(235.0..265.); 3];
    if rng.random_bool(0.35) {
        let brightness = rng.random_range(0.75..1.03);
        white = white.map(|level| level * brightness * rng.random_range(0.92..1.06));
    }
    let noise = if rng.random() { rng.random_range(0.0..0.08) } else { 0. };
    rng.fill_bytes(pixels);
    for ((pixel, value), white) in pixels.iter_mut().zip(light).zip(white.iter().cycle()) {
        *pixel = (black + value * (white - black) / 255. + noise * (f32::from(*pixel) - 127.5) + 0.5) as u8;
    }
}

fn compressed(image: &RgbImage, quality: u8) -> RgbImage {
    let mut file = Vec::new();
    JpegEncoder::new_with_quality(&mut file, quality).encode_image(image).expect("writing to memory cannot fail");
    image::load_from_memory_with_format(&file, ImageFormat::Jpeg).expect("the file was just written").into_rgb8()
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

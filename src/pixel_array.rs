//! Pixels from an array of numbers, as NumPy, Pillow and PyTorch hold them.

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use whyslide_slide::{GLASS, RgbImage};

/// An array's values, with its last index running fastest.
#[derive(Clone, Copy)]
pub enum PixelArray<'a> {
    Bytes(&'a [u8]),
    /// Over their full range, as in a 16-bit file.
    Words(&'a [u16]),
    /// From 0 to 1, or from 0 to 255.
    Floats(&'a [f32]),
}

impl PixelArray<'_> {
    /// `shape` is height × width, with 1 (grey), 3 (RGB) or 4 (RGBA) channels after those or before them.
    pub fn pixels(self, shape: &[usize]) -> Result<RgbImage> {
        let (height, width, channels, is_planar) = match *shape {
            [height, width] => (height, width, 1, false),
            [height, width, channels @ (1 | 3 | 4)] => (height, width, channels, false),
            [channels @ (1 | 3 | 4), height, width] => (height, width, channels, true),
            _ => bail!("an array of shape {shape:?} is no image: that is height × width × 3, or 3 × height × width"),
        };
        let size = (u32::try_from(width)?, u32::try_from(height)?);
        let area = width * height;
        ensure!(area > 0, "the image has no pixels");
        let bytes = self.bytes()?;
        ensure!(bytes.len() == area * channels, "{} values do not fill the shape {shape:?}", bytes.len());
        let at = |pixel: usize, channel: usize| {
            u32::from(bytes[if is_planar { channel * area + pixel } else { pixel * channels + channel }])
        };
        let colour = |pixel: usize| {
            let alpha = if channels == 4 { at(pixel, 3) } else { 255 };
            let behind = u32::from(GLASS) * (255 - alpha);
            [0, 1, 2].map(|channel| ((at(pixel, channel.min(channels - 1)) * alpha + behind + 127) / 255) as u8)
        };
        let rgb = if channels == 3 && !is_planar {
            bytes
        } else {
            (0..area).into_par_iter().map(colour).collect::<Vec<_>>().into_flattened()
        };
        Ok(RgbImage::from_raw(size.0, size.1, rgb).expect("there are three values for each pixel"))
    }

    fn bytes(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Words(words) => words.par_iter().map(|&word| ((u32::from(word) + 128) / 257) as u8).collect(),
            Self::Floats(floats) => {
                let factor = 255. / white(floats)?;
                floats.par_iter().map(|value| (value * factor + 0.5) as u8).collect()
            }
        })
    }
}

/// 1 or 255. Resampling overshoots either a little; what is further off was normalised, and its colours are lost.
fn white(values: &[f32]) -> Result<f32> {
    ensure!(values.par_iter().all(|value| value.is_finite()), "the image holds NaN or infinity");
    let widen = |(low, high): (f32, f32), (from, to): (f32, f32)| (low.min(from), high.max(to));
    let (low, high) = values.par_iter().map(|&value| (value, value)).reduce(|| (f32::MAX, f32::MIN), widen);
    let white = if high > 32. { 255. } else { 1. };
    ensure!(
        -0.2 * white <= low && high <= 1.2 * white,
        "the image's values run from {low} to {high}, but must be from 0 to 1 or from 0 to 255; \
         pass the pixels as they were before any normalisation"
    );
    Ok(white)
}

//! PNG, decoded here because the `image` crate neither verifies Adler-32 nor reads to the end of the file.

use std::io::{BufRead, Seek};

use anyhow::{Context, Result};
use image::{DynamicImage, ImageBuffer};
use png::{BitDepth, ColorType, Decoder, Limits, Transformations};

pub(crate) fn decode(file: impl BufRead + Seek) -> Result<DynamicImage> {
    let mut decoder = Decoder::new_with_limits(file, Limits { bytes: 1 << 30 });
    decoder.ignore_checksums(false);
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    reader.finish()?;

    let png::OutputInfo { width, height, color_type, bit_depth, .. } = frame;
    let image = if bit_depth == BitDepth::Sixteen {
        let words: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect();
        match color_type {
            ColorType::Rgb => ImageBuffer::from_raw(width, height, words).map(DynamicImage::ImageRgb16),
            ColorType::Rgba => ImageBuffer::from_raw(width, height, words).map(DynamicImage::ImageRgba16),
            ColorType::GrayscaleAlpha => ImageBuffer::from_raw(width, height, words).map(DynamicImage::ImageLumaA16),
            _ => ImageBuffer::from_raw(width, height, words).map(DynamicImage::ImageLuma16),
        }
    } else {
        match color_type {
            ColorType::Rgb => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgb8),
            ColorType::Rgba => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgba8),
            ColorType::GrayscaleAlpha => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLumaA8),
            _ => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLuma8),
        }
    };
    image.context("it has too few pixels")
}

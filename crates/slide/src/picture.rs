//! Small pictures, as kept in results and libraries.

use anyhow::{Context, Result};
use image::{ImageBuffer, ImageFormat, PixelWithColorType, RgbImage, codecs::jpeg::JpegEncoder};

/// A JPEG.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Picture(pub Vec<u8>);

impl Picture {
    pub fn encode(pixels: &RgbImage, quality: u8) -> Result<Self> {
        let mut bytes = Vec::new();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(pixels)?;
        Ok(Self(bytes))
    }

    pub fn decode(&self) -> Result<RgbImage> {
        Ok(image::load_from_memory_with_format(&self.0, ImageFormat::Jpeg).context("a picture is damaged")?.into_rgb8())
    }
}

pub fn encode_png<P: PixelWithColorType<Subpixel = u8>>(pixels: &ImageBuffer<P, Vec<u8>>) -> Result<Vec<u8>> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    pixels.write_to(&mut bytes, ImageFormat::Png)?;
    Ok(bytes.into_inner())
}

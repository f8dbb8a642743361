use anyhow::{Context, Result};
use image::RgbImage;
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use super::DAMAGED;

/// Adobe's marker for "the components are red, green and blue".
const PLAIN_RGB: [u8; 16] = *b"\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0\0";

/// Strict, since otherwise the missing part of a damaged JPEG is filled with grey, and nothing is said.
pub(super) fn decode(bytes: &[u8], most: (u32, u32)) -> Result<RgbImage> {
    let options =
        DecoderOptions::default().set_strict_mode(true).set_max_width(most.0 as usize).set_max_height(most.1 as usize);
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.jpeg_set_out_colorspace(ColorSpace::RGB));
    let pixels = decoder.decode().context(DAMAGED)?;
    let (width, height) = decoder.dimensions().context(DAMAGED)?;
    RgbImage::from_raw(width as u32, height as u32, pixels).context(DAMAGED)
}

/// A TIFF keeps its tiles' shared tables, and the fact that they are RGB and not YCbCr, outside the tiles.
pub(super) fn decode_tile(tile: &[u8], tables: &[u8], is_rgb: bool, most: (u32, u32)) -> Result<RgbImage> {
    let (start, rest) = tile.split_at_checked(2).context(DAMAGED)?;
    let tables = tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default();
    decode(&[start, if is_rgb { &PLAIN_RGB } else { &[] }, tables, rest].concat(), most)
}

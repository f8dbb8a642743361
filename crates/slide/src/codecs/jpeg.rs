use anyhow::{Context, Result, ensure};
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use super::samples::Samples;
use crate::source::DAMAGED;

/// Adobe's marker for "the components are red, green and blue".
const PLAIN_RGB: [u8; 16] = *b"\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0\0";
const BASELINE_FRAME: u8 = 0xC0;
const PROGRESSIVE_FRAME: u8 = 0xC2;
const JFIF: u8 = 0xE0;
const START_OF_SCAN: u8 = 0xDA;
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];

/// Gives one channel if `is_grey`, and otherwise three.
pub(crate) fn decode(bytes: &[u8], is_grey: bool, max_size: (u32, u32)) -> Result<Samples> {
    ensure_complete(bytes)?;
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    // Without strict mode, the missing part of a damaged JPEG would be filled with grey.
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(max_size.0 as usize)
        .set_max_height(max_size.1 as usize)
        .jpeg_set_out_colorspace(colours);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    let values = decoder.decode().context(DAMAGED)?;
    let (width, height) = decoder.dimensions().context(DAMAGED)?;
    Ok(Samples { size: (width as u32, height as u32), channels: colours.num_components(), values })
}

pub(crate) fn ensure_complete(bytes: &[u8]) -> Result<()> {
    // A thumbnail in the header has an end marker of its own, and some writers add bytes after the real one.
    let (_, scans) = segments(bytes).find(|&(marker, _)| marker == START_OF_SCAN).context(DAMAGED)?;
    ensure!(scans.windows(2).rev().any(|pair| pair == END_OF_IMAGE), "{DAMAGED}: JPEG data has no end marker");
    Ok(())
}

/// A TIFF keeps its tiles' shared tables, and the fact that they are RGB and not YCbCr, outside the tiles.
/// This puts them together as a JPEG file.
pub(crate) fn complete_tile(tile: &[u8], tables: &[u8], is_tagged_rgb: bool) -> Result<Vec<u8>> {
    let (start, rest) = tile.split_at_checked(2).context(DAMAGED)?;
    let tables = tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default();
    let is_rgb = is_tagged_rgb && !segments(tile).any(shows_ycbcr);
    Ok([start, if is_rgb { &PLAIN_RGB } else { &[] }, tables, rest].concat())
}

/// Some writers store ordinary JPEG files, which hold YCbCr, in a TIFF that is tagged RGB.
fn shows_ycbcr((marker, rest): (u8, &[u8])) -> bool {
    match marker {
        JFIF => rest.get(2..6) == Some(b"JFIF"),
        // These bytes are the sampling of the first two components, and only chroma is subsampled.
        BASELINE_FRAME..=PROGRESSIVE_FRAME => rest.get(9) != rest.get(12),
        _ => false,
    }
}

/// Each marker up to the first scan, with all the bytes after it.
fn segments(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    fn next_marker(bytes: &[u8]) -> Option<(u8, &[u8])> {
        let at = bytes.windows(2).position(|pair| pair[0] == 0xFF && !matches!(pair[1], 0 | 0xD8 | 0xFF))?;
        Some((bytes[at + 1], &bytes[at + 2..]))
    }
    std::iter::successors(next_marker(bytes), |&(marker, rest)| {
        let length = u16::from_be_bytes(*rest.first_chunk().filter(|_| marker != START_OF_SCAN)?);
        next_marker(rest.get(length.into()..)?)
    })
}

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use image_webp::WebPDecoder;

use super::samples::{Samples, ensure_fits};
use crate::source::DAMAGED;

/// Gives three channels, or four if any pixel is transparent.
pub(crate) fn decode(tile: &[u8], max_size: (u32, u32)) -> Result<Samples> {
    // WebP has no checksum or end marker, but it states its length.
    let length = tile.get(4..).and_then(|rest| rest.first_chunk()).context(DAMAGED)?;
    ensure!(u32::from_le_bytes(*length) as usize <= tile.len() - 8, "{DAMAGED}: WebP data ends early");
    let mut decoder = WebPDecoder::new(Cursor::new(tile)).context(DAMAGED)?;
    let size = decoder.dimensions();
    ensure_fits(size, max_size)?;
    let mut values = vec![0; decoder.output_buffer_size().context(DAMAGED)?];
    decoder.read_image(&mut values).context(DAMAGED)?;
    Ok(Samples { size, channels: 3 + usize::from(decoder.has_alpha()), values })
}

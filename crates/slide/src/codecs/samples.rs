use anyhow::{Context, Result, ensure};
use image::RgbImage;

use crate::source::DAMAGED;

/// Decoded pixels, row by row, with a byte for each channel.
pub(crate) struct Samples {
    pub size: (u32, u32),
    pub channels: usize,
    pub values: Vec<u8>,
}

impl Samples {
    pub fn into_rgb(self) -> Result<RgbImage> {
        ensure!(self.channels == 3, DAMAGED);
        RgbImage::from_raw(self.size.0, self.size.1, self.values).context(DAMAGED)
    }
}

/// A compressed tile states its own size, which must be checked before memory is allocated for it.
pub(super) fn ensure_fits(size: (u32, u32), max_size: (u32, u32)) -> Result<()> {
    ensure!(size.0 <= max_size.0 && size.1 <= max_size.1, "{DAMAGED}: a tile is larger than its header says");
    Ok(())
}

use anyhow::{Context, Result, anyhow, ensure};
use hayro_jpeg2000::{DecodeSettings, DecoderContext, Image};
use image::RgbImage;

use super::DAMAGED;

pub(super) fn decode_tile(tile: &[u8], is_ycbcr: bool, most: (u32, u32)) -> Result<RgbImage> {
    let damaged = |cause: &dyn std::fmt::Debug| anyhow!("{DAMAGED}: JPEG 2000: {cause:?}");
    let image = Image::new(tile, &DecodeSettings { strict: true, ..DecodeSettings::default() })
        .map_err(|cause| damaged(&cause))?;
    ensure!(image.width() <= most.0 && image.height() <= most.1, "{DAMAGED}: a tile is larger than its header says");
    ensure!(
        image.color_space().num_channels() == 3 && !image.has_alpha(),
        "its JPEG 2000 tiles do not hold three colours"
    );
    let mut context = DecoderContext::default();
    let mut pixels =
        image.decode(&mut context).map_err(|cause| damaged(&cause))?.data_u8().map_err(|cause| damaged(&cause))?;
    for pixel in pixels.as_chunks_mut::<3>().0.iter_mut().filter(|_| is_ycbcr) {
        let (luma, blue, red) = (f32::from(pixel[0]) + 0.5, f32::from(pixel[1]) - 128., f32::from(pixel[2]) - 128.);
        *pixel =
            [luma + 1.402 * red, luma - 0.34414 * blue - 0.71414 * red, luma + 1.772 * blue].map(|value| value as u8);
    }
    RgbImage::from_raw(image.width(), image.height(), pixels).context(DAMAGED)
}

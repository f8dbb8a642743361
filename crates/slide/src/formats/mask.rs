use std::path::Path;

use anyhow::{Result, bail};
use image::{ImageFormat, Rgba};

use super::{
    flat,
    signature::{self, Signature},
    tiff,
};

/// A yes or no for each pixel, row by row.
pub struct Mask {
    pub size: (u32, u32),
    pub marked: Vec<bool>,
}

/// A pixel is marked if it is more than half as bright as the brightest, so 0 and 1 serve as well as 0 and 255.
pub fn read_mask(path: &Path) -> Result<Mask> {
    let format = match Signature::of(path)? {
        Signature::Tiff => tiff::verify_first_page(path).map(|()| ImageFormat::Tiff)?,
        Signature::Jpeg => ImageFormat::Jpeg,
        Signature::Png => ImageFormat::Png,
        Signature::Dicom | Signature::Unknown => bail!(signature::UNKNOWN),
    };
    let image = flat::decode(path, format)?.into_rgba16();
    let brightness =
        |&Rgba([red, green, blue, alpha]): &Rgba<u16>| if alpha == 0 { 0 } else { red.max(green).max(blue) };
    let half = image.pixels().map(brightness).max().unwrap_or(0) / 2;
    Ok(Mask { size: image.dimensions(), marked: image.pixels().map(|pixel| brightness(pixel) > half).collect() })
}

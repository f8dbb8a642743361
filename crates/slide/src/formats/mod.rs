//! Opens a file of any format as a [`Source`].
//!
//! No reader applies a colour profile: OpenSlide does not, and the models learnt from pixels as scanners store them.
//! No reader exposes a label or macro image, which can hold a patient's name.

mod flat;
pub(crate) mod mask;
mod mosaic;
mod openslide;
mod signature;
mod tiff;
mod upright;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use image::ImageFormat;
use signature::Signature;

use crate::{extensions, folder::ensure_not_folder, source::Source};

/// A 75 × 50 mm slide at 0.25 µm/px has 6 × 10¹⁰ pixels.
const MAX_PIXELS: u64 = 1 << 36;
const MAX_SIDE: u32 = 1 << 20;

/// Pixels are decoded only when they are read, apart from a few tiles where a TIFF's headers are ambiguous.
pub(crate) fn open(path: &Path) -> Result<Source> {
    ensure_not_folder(path)?;
    let signature = Signature::of(path)?;
    // This comes first because a VSI file is a TIFF that holds only an overview.
    if let Some(refusal) = extensions::refusal(path) {
        bail!(refusal);
    }
    let source = match signature {
        _ if extensions::has_extension(path, &extensions::OPENSLIDE) => openslide::open(path)?,
        Signature::Dicom => openslide::open(path)?,
        Signature::Tiff => tiff::open(path)?,
        Signature::Jpeg => flat::open(path, ImageFormat::Jpeg, None, |_| Ok(()))?,
        Signature::Png => flat::open(path, ImageFormat::Png, None, |_| Ok(()))?,
        Signature::Unknown => bail!(signature::UNKNOWN),
    };
    let (width, height) = source.size();
    ensure!(width.min(height) > 0, "the image has no pixels");
    ensure!(
        width.max(height) <= MAX_SIDE && u64::from(width) * u64::from(height) <= MAX_PIXELS,
        "at {width} × {height} px, the slide is past the limit of {MAX_SIDE} px a side and {MAX_PIXELS} pixels"
    );
    Ok(source)
}

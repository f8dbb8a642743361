//! JPEG, PNG and the odder kinds of TIFF, decoded whole when first read.

use std::{
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, ensure};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage, metadata::Orientation,
};

use super::{DAMAGED, Excerpt, Level, Reader, Source, jpeg, on_glass};
use crate::Scale;

/// 64 mm² at 0.25 µm/px, and 3 GB decoded.
pub(super) const MOST_PIXELS: u64 = 1 << 30;

struct Flat {
    path: PathBuf,
    format: ImageFormat,
    size: (u32, u32),
    pixels: OnceLock<Result<Arc<RgbImage>, String>>,
}

fn decoder(path: &Path, format: Option<ImageFormat>) -> Result<impl ImageDecoder> {
    let file = File::open(path).context("cannot read the file")?;
    let length = file.metadata()?.len();
    let mut reader = ImageReader::new(BufReader::new(file)).with_guessed_format()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MOST_PIXELS);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        pixels <= MOST_PIXELS,
        "at {width} × {height} px, the image is past the limit of {MOST_PIXELS} pixels; save it as a tiled TIFF"
    );
    // No more than the format can pack into a byte, so that a false header costs no memory.
    let most_per_byte = if format == Some(ImageFormat::Jpeg) { 1024 } else { 8300 };
    ensure!(
        pixels <= (1 << 22) + length * most_per_byte,
        "{DAMAGED}: {length} bytes cannot hold {width} × {height} px"
    );
    Ok(decoder)
}

pub(super) fn open(path: &Path, format: ImageFormat, scale: Option<(Scale, &'static str)>) -> Result<Source> {
    let mut decoder = decoder(path, Some(format))?;
    let (mut size, mut scale) = (decoder.dimensions(), scale);
    use Orientation::*;
    if matches!(decoder.orientation(), Ok(Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)) {
        (size, scale) = ((size.1, size.0), scale.map(|(Scale { x, y }, field)| (Scale { x: y, y: x }, field)));
    }
    let flat = Flat { path: path.into(), format, size, pixels: OnceLock::new() };
    Ok(Source::new(&format!("{format:?}").to_uppercase(), vec![Level::of(size, size)], scale, flat))
}

impl Flat {
    fn decode(&self) -> Result<RgbImage> {
        let mut decoder = decoder(&self.path, Some(self.format))?;
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut image = match self.format {
            ImageFormat::Jpeg => {
                jpeg::decode(&fs::read(&self.path).context("cannot read the file")?, decoder.dimensions())?.into()
            }
            _ => DynamicImage::from_decoder(decoder).map_err(explain)?,
        };
        image.apply_orientation(orientation);
        ensure!((image.width(), image.height()) == self.size, "the file changed while it was being read");
        if !image.has_alpha() {
            return Ok(image.into_rgb8());
        }
        let image = image.into_rgba8();
        Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
            let [red, green, blue, alpha] = image[(x, y)].0;
            on_glass([red, green, blue], alpha, false).into()
        }))
    }
}

impl Reader for Flat {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let pixels = self.pixels.get_or_init(|| self.decode().map(Arc::new).map_err(|error| format!("{error:#}")));
        pixels.as_ref().map_err(|error| anyhow!("{error}"))?.read(level, excerpt)
    }
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Unsupported(_) | ImageError::Limits(_) => anyhow!("the image cannot be read: {error}"),
        _ => anyhow!("{DAMAGED}: {error}"),
    }
}

/// A yes or no for each pixel, row by row.
pub struct Mask {
    pub size: (u32, u32),
    pub marked: Vec<bool>,
}

/// The brighter half of the levels that occur is marked, so 0 and 1 serve as well as 0 and 255.
pub fn read_mask(path: &Path) -> Result<Mask> {
    let mut decoder = decoder(path, None)?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    image.apply_orientation(orientation);
    let image = image.into_rgba16();
    let levels = || {
        image
            .pixels()
            .map(|&image::Rgba([red, green, blue, alpha])| if alpha == 0 { 0 } else { red.max(green).max(blue) })
    };
    let half = levels().max().unwrap_or(0) / 2;
    Ok(Mask { size: image.dimensions(), marked: levels().map(|level| level > half).collect() })
}

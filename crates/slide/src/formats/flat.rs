//! JPEG, PNG and the rarer kinds of TIFF, which are decoded whole when first read.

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

use super::upright;
use crate::{
    codecs::{jpeg, png},
    source::{DAMAGED, Excerpt, Level, Reader, Source, StatedScale, on_glass},
};

/// This is 64 mm² at 0.25 µm/px, and 3 GB once decoded.
pub(super) const MAX_PIXELS: u64 = 1 << 30;
const UNREADABLE: &str = "cannot read the file";

struct Flat {
    path: PathBuf,
    format: ImageFormat,
    size: (u32, u32),
    verify: fn(&Path) -> Result<()>,
    pixels: OnceLock<Result<Arc<RgbImage>, String>>,
}

/// `verify` runs before the pixels are decoded, to make the checks that the decoder lacks.
pub(super) fn open(
    path: &Path,
    format: ImageFormat,
    scale: Option<StatedScale>,
    verify: fn(&Path) -> Result<()>,
) -> Result<Source> {
    let mut decoder = decoder(path, format)?;
    let (size, scale) = upright::size_and_scale(orientation(&mut decoder), decoder.dimensions(), scale);
    let flat = Flat { path: path.into(), format, size, verify, pixels: OnceLock::new() };
    Ok(Source::new(&format!("{format:?}").to_uppercase(), vec![Level::of(size, size)], scale, flat))
}

/// The whole image, turned upright.
pub(super) fn decode(path: &Path, format: ImageFormat) -> Result<DynamicImage> {
    let mut decoder = decoder(path, format)?;
    let orientation = orientation(&mut decoder);
    let mut image = match format {
        ImageFormat::Jpeg => {
            jpeg::decode(&fs::read(path).context(UNREADABLE)?, false, decoder.dimensions())?.into_rgb()?.into()
        }
        ImageFormat::Png => png::decode(BufReader::new(File::open(path).context(UNREADABLE)?)).context(DAMAGED)?,
        _ => DynamicImage::from_decoder(decoder).map_err(explain)?,
    };
    image.apply_orientation(orientation);
    Ok(image)
}

fn decoder(path: &Path, format: ImageFormat) -> Result<impl ImageDecoder> {
    let file = File::open(path).context(UNREADABLE)?;
    let length = file.metadata()?.len();
    let mut reader = ImageReader::with_format(BufReader::new(file), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        pixels <= MAX_PIXELS,
        "at {width} × {height} px, the image is past the limit of {MAX_PIXELS} pixels; save it as a tiled TIFF"
    );
    // A header that claims more pixels than the format can pack into the file must not cost memory.
    let max_per_byte = if format == ImageFormat::Jpeg { 1024 } else { 8300 };
    ensure!(pixels <= (1 << 22) + length * max_per_byte, "{DAMAGED}: {length} bytes cannot hold {width} × {height} px");
    Ok(decoder)
}

fn orientation(decoder: &mut impl ImageDecoder) -> Orientation {
    decoder.orientation().unwrap_or(Orientation::NoTransforms)
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Unsupported(_) | ImageError::Limits(_) => anyhow!("the image cannot be read: {error}"),
        _ => anyhow!("{DAMAGED}: {error}"),
    }
}

impl Flat {
    fn load(&self) -> Result<RgbImage> {
        (self.verify)(&self.path)?;
        let image = decode(&self.path, self.format)?;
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
        let pixels = self.pixels.get_or_init(|| self.load().map(Arc::new).map_err(|error| format!("{error:#}")));
        pixels.as_ref().map_err(|error| anyhow!("{error}"))?.read(level, excerpt)
    }
}

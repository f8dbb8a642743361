//! JPEG, PNG and plain TIFF, decoded whole.

use std::{fs, io::Cursor, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use tiff::{decoder::ifd::Value, tags::Tag};
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

use crate::{GLASS, Scale};

/// 64 mm² at 0.25 µm/px, and 3 GB decoded.
const MOST_PIXELS: u64 = 1 << 30;
const DAMAGED: &str = "the image is damaged or cut short";

pub(crate) struct FlatFile {
    bytes: Vec<u8>,
    format: ImageFormat,
}

impl FlatFile {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).context("cannot read the file")?;
        ensure!(!bytes.is_empty(), "the file is empty");
        match image::guess_format(&bytes) {
            Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png | ImageFormat::Tiff)) => Ok(Self { bytes, format }),
            _ => bail!("the file is not a JPEG, PNG or plain TIFF image"),
        }
    }

    fn decoder(&self) -> Result<impl ImageDecoder + '_> {
        let mut reader = ImageReader::with_format(Cursor::new(&self.bytes[..]), self.format);
        let mut limits = Limits::default();
        limits.max_alloc = Some(8 * MOST_PIXELS);
        reader.limits(limits);
        let decoder = reader.into_decoder().map_err(explain)?;
        let (width, height) = decoder.dimensions();
        let pixels = u64::from(width) * u64::from(height);
        ensure!(pixels > 0, "the image has no pixels");
        ensure!(pixels <= MOST_PIXELS, "at {width} × {height} px, the image is past the limit of {MOST_PIXELS} pixels");
        Ok(decoder)
    }

    /// Pixels as stored: a camera's rotation tag is not applied, so that coordinates agree with other tools'.
    pub fn decode(&self) -> Result<RgbImage> {
        let decoder = self.decoder()?;
        if self.format == ImageFormat::Jpeg {
            return self.decode_jpeg(decoder.dimensions());
        }
        let image = DynamicImage::from_decoder(decoder).map_err(explain)?;
        Ok(if image.has_alpha() { on_glass(image) } else { image.into_rgb8() })
    }

    /// `image` would fill the missing part of a damaged JPEG with grey, and say nothing.
    fn decode_jpeg(&self, (width, height): (u32, u32)) -> Result<RgbImage> {
        let options = DecoderOptions::default()
            .set_strict_mode(true)
            .set_max_width(width as usize)
            .set_max_height(height as usize)
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let pixels = zune_jpeg::JpegDecoder::new_with_options(Cursor::new(&self.bytes[..]), options).decode();
        RgbImage::from_raw(width, height, pixels.context(DAMAGED)?).context(DAMAGED)
    }

    pub fn size(&self) -> Result<(u32, u32)> {
        Ok(self.decoder()?.dimensions())
    }

    /// A TIFF's resolution tags, when they are a microscope's.
    pub fn scale(&self) -> Option<Scale> {
        let mut tiff = tiff::decoder::Decoder::new(Cursor::new(&self.bytes[..])).ok()?;
        let unit = match tiff.find_tag_unsigned::<u16>(Tag::ResolutionUnit).ok()? {
            None | Some(2) => 25_400.,
            Some(3) => 10_000.,
            Some(_) => return None,
        };
        let mut mpp = |tag| match tiff.get_tag(tag) {
            Ok(Value::Rational(pixels, units)) => Some(unit * f64::from(units) / f64::from(pixels)),
            _ => None,
        };
        Some(Scale { x: mpp(Tag::XResolution)?, y: mpp(Tag::YResolution)? }).filter(|scale| scale.is_plausible())
    }
}

fn explain(error: image::ImageError) -> anyhow::Error {
    match error {
        image::ImageError::Unsupported(_) | image::ImageError::Limits(_) => {
            anyhow!("the image cannot be read: {error}")
        }
        _ => anyhow!("{DAMAGED}: {error}"),
    }
}

fn on_glass(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image[(x, y)].0.map(u32::from);
        [red, green, blue].map(|value| ((value * alpha + u32::from(GLASS) * (255 - alpha) + 127) / 255) as u8).into()
    })
}

/// A yes or no for each pixel, row by row.
pub struct Mask {
    pub size: (u32, u32),
    pub marked: Vec<bool>,
}

/// The brighter half of the levels that occur is marked, so 0 and 1 serve as well as 0 and 255.
pub fn read_mask(path: &Path) -> Result<Mask> {
    let image = DynamicImage::from_decoder(FlatFile::open(path)?.decoder()?).map_err(explain)?.into_rgba16();
    let levels = || {
        image
            .pixels()
            .map(|&image::Rgba([red, green, blue, alpha])| if alpha == 0 { 0 } else { red.max(green).max(blue) })
    };
    let half = levels().max().unwrap_or(0) / 2;
    Ok(Mask { size: image.dimensions(), marked: levels().map(|level| level > half).collect() })
}

//! JPEG 2000 tiles. A bare codestream does not say whether it holds RGB or YCbCr, and writers of TIFF disagree:
//!
//! | writer | compression | holds | told by |
//! |---|---|---|---|
//! | Aperio | 33003 | YCbCr, with the chroma usually halved | its description |
//! | Aperio | 33005 | RGB | |
//! | Bio-Formats, QuPath, raw2ometiff | 33003, 33004 | RGB | the comment of its encoder, JJ2000 |
//! | libvips | 33004 | YCbCr, although tagged RGB | having no Software tag |
//! | tifffile and other users of OpenJPEG | any | RGB | the codestream's own colour transform |

use anyhow::{Result, anyhow, ensure};
use hayro_jpeg2000::{DecodeSettings, DecoderContext, Image};

use super::samples::{Samples, ensure_fits};
use crate::source::DAMAGED;

const START_OF_CODESTREAM: [u8; 2] = [0xFF, 0x4F];
const IMAGE_SIZE: u8 = 0x51;
const CODING_STYLE: u8 = 0x52;
const COMMENT: u8 = 0x64;
const START_OF_TILE: u8 = 0x90;

/// What a TIFF's tags suggest of its tiles' colours.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ColourHint {
    Rgb,
    /// Aperio's own YCbCr, which is converted whatever the tile says, as OpenSlide does.
    AperioYcbcr,
    /// Another writer's use of Aperio's number for YCbCr, which may only mean "JPEG 2000".
    MaybeYcbcr,
    Ycbcr,
    LibvipsYcbcr,
}

/// `colours` is 1 or 3. The result may have a channel of opacity after those.
pub(crate) fn decode(tile: &[u8], colours: u8, hint: ColourHint, max_size: (u32, u32)) -> Result<Samples> {
    let damaged = |cause: &dyn std::fmt::Debug| anyhow!("{DAMAGED}: JPEG 2000: {cause:?}");
    // Strict mode requires the end marker.
    let settings = DecodeSettings { strict: true, ..DecodeSettings::default() };
    // A JP2 file states its colour space, and the decoder converts it. A bare codestream is left as it is stored.
    let is_bare = tile.starts_with(&START_OF_CODESTREAM);
    let image = if is_bare { Image::from_codestream(tile, colours, &settings) } else { Image::new(tile, &settings) };
    let image = image.map_err(|cause| damaged(&cause))?;
    let size = (image.width(), image.height());
    ensure_fits(size, max_size)?;
    let header = if is_bare { Header::of(tile) } else { Header::default() };
    ensure!(header.components <= usize::from(colours) + 1, "{DAMAGED}: a tile has more channels than its header says");

    let mut context = DecoderContext::default();
    let decoded = image.decode(&mut context).map_err(|cause| damaged(&cause))?;
    let channels = decoded.components().len();
    let mut values = decoded.data_u8().map_err(|cause| damaged(&cause))?;
    if is_bare && channels == 3 && header.is_ycbcr(hint) {
        let too_red = ycbcr_to_rgb(values.as_chunks_mut().0);
        // Tissue and glass that were RGB already come out far redder than a pixel can be.
        ensure!(
            hint == ColourHint::AperioYcbcr || too_red <= values.len() / 3 / 4,
            "its JPEG 2000 tiles are marked as YCbCr but hold other colours, as after libvips' rgbjpeg option: \
             save it again without that option, or with another compression"
        );
    }
    Ok(Samples { size, channels, values })
}

/// What a codestream's main header says of its colours.
#[derive(Default)]
struct Header {
    components: usize,
    has_subsampled_chroma: bool,
    /// The encoder was given RGB and decorrelated it, which the decoder undoes.
    has_colour_transform: bool,
    is_from_jj2000: bool,
}

impl Header {
    fn of(codestream: &[u8]) -> Self {
        let mut header = Self::default();
        let mut rest = &codestream[START_OF_CODESTREAM.len()..];
        while let [0xFF, marker, high, low, ..] = *rest
            && marker != START_OF_TILE
            && let Some((segment, after)) = rest.split_at_checked(2 + usize::from(u16::from_be_bytes([high, low])))
        {
            match marker {
                IMAGE_SIZE => {
                    // Each component has a bit depth, and a sampling step across and down.
                    let components = segment.get(40..).unwrap_or_default().as_chunks::<3>().0;
                    header.components = components.len();
                    header.has_subsampled_chroma = components.iter().any(|own| own[1..] != components[0][1..]);
                }
                CODING_STYLE => header.has_colour_transform = segment.get(8) == Some(&1),
                COMMENT => header.is_from_jj2000 |= segment.windows(6).any(|word| word == b"JJ2000"),
                _ => {}
            }
            rest = after;
        }
        header
    }

    fn is_ycbcr(&self, hint: ColourHint) -> bool {
        // Only chroma is ever subsampled, so this also catches Aperio's tiles copied into another file.
        self.has_subsampled_chroma
            || match hint {
                ColourHint::Rgb => false,
                ColourHint::AperioYcbcr => true,
                ColourHint::MaybeYcbcr => !self.is_from_jj2000 && !self.has_colour_transform,
                ColourHint::Ycbcr | ColourHint::LibvipsYcbcr => !self.is_from_jj2000,
            }
    }
}

/// Returns how many pixels' red was well above 255.
fn ycbcr_to_rgb(pixels: &mut [[u8; 3]]) -> usize {
    let mut too_red = 0;
    for pixel in pixels {
        let luma = f32::from(pixel[0]) + 0.5;
        let [blue, red] = [pixel[1], pixel[2]].map(|chroma| f32::from(chroma) - 128.);
        let rgb = [luma + 1.402 * red, luma - 0.34414 * blue - 0.71414 * red, luma + 1.772 * blue];
        too_red += usize::from(rgb[0] > 290.);
        *pixel = rgb.map(|value| value as u8);
    }
    too_red
}

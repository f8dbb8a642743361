//! The tiles or strips of one page.

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use image::RgbImage;
use tiff::{
    decoder::{Decoder, DecodingResult},
    tags::Tag,
};

use super::pages::{self, Page, Patched};
use crate::formats::{DAMAGED, flat::MOST_PIXELS, jpeg, jpeg2000, on_glass};

const MOST_TILE_PIXELS: u64 = 1 << 26;
/// No compression that TIFF uses packs more pixels into a byte. A chunk that claims to is refused unallocated.
const MOST_PIXELS_PER_BYTE: u64 = 4096;

enum Codec {
    Jpeg {
        tables: Vec<u8>,
        is_rgb: bool,
    },
    Jpeg2000 {
        is_ycbcr: bool,
    },
    /// Whatever the `tiff` crate decompresses.
    Samples(Layout),
}

struct Layout {
    samples: usize,
    /// Whether each sample has chunks of its own.
    is_planar: bool,
    colours: usize,
    /// Whether the sample after the colours is an opacity, and if so whether they are multiplied by it.
    premultiplied: Option<bool>,
    palette: Option<Vec<u16>>,
}

pub(super) struct Chunks {
    path: PathBuf,
    at: u64,
    pub size: (u32, u32),
    pub chunk: (u32, u32),
    codec: Codec,
    /// Each chunk's offset and length in the file.
    extents: Vec<(u64, u64)>,
    idle: Mutex<Vec<Decoder<Patched>>>,
}

fn codec(decoder: &mut Decoder<Patched>, samples: usize) -> Result<Option<Codec>> {
    let mut first = |tag, default| {
        decoder.find_tag_unsigned_vec::<u32>(tag).ok().flatten().and_then(|all| all.first().copied()).unwrap_or(default)
    };
    let (photometric, is_planar) =
        (first(Tag::PhotometricInterpretation, 1), first(Tag::PlanarConfiguration, 1) == 2 && samples > 1);
    let is_plain = [8, 16].contains(&first(Tag::BitsPerSample, 1)) && first(Tag::SampleFormat, 1) == 1;
    let (compression, extra, is_upright) =
        (first(Tag::Compression, 1), first(Tag::ExtraSamples, 0), first(Tag::Orientation, 1) <= 1);
    let colours = if photometric == 2 { 3 } else { 1 };
    Ok(Some(match compression {
        _ if !is_upright => return Ok(None),
        7 if !is_planar && photometric != 5 => Codec::Jpeg {
            tables: decoder.get_tag_u8_vec(Tag::JPEGTables).unwrap_or_default(),
            is_rgb: photometric == 2,
        },
        33003 | 33004 | 33005 | 34712 if !is_planar => {
            Codec::Jpeg2000 { is_ycbcr: compression == 33003 || photometric == 6 }
        }
        1 | 5 | 7 | 8 | 32773 | 32946 if is_plain && photometric <= 2 && samples >= colours => {
            let palette =
                decoder.get_tag_u16_vec(Tag::ColorMap).ok().filter(|palette| colours == 1 && palette.len() == 3 * 256);
            let premultiplied = (samples > colours && extra > 0).then_some(extra == 1);
            ensure!(samples <= colours + 1, "it holds {samples} channels, so it is not an RGB image of H&E");
            Codec::Samples(Layout { samples, is_planar, colours, premultiplied, palette })
        }
        1..=5 | 7 | 8 | 32773 | 32946 => return Ok(None),
        _ => {
            bail!("its TIFF compression ({compression}) is not supported: save it with JPEG, JPEG 2000, LZW or Deflate")
        }
    }))
}

impl Chunks {
    /// `None` for a kind of page that can only be decoded whole.
    pub fn open(path: &Path, page: &Page) -> Result<Option<Self>> {
        let mut decoder = pages::decoder(path, page.at).context(DAMAGED)?;
        let Some(codec) = codec(&mut decoder, page.samples as usize)? else { return Ok(None) };
        let (width, height) = decoder.chunk_dimensions();
        let chunk = (width, if page.is_tiled { height } else { height.min(page.size.1) });
        let (pixels, most) =
            (u64::from(chunk.0) * u64::from(chunk.1), if page.is_tiled { MOST_TILE_PIXELS } else { MOST_PIXELS });
        ensure!(
            (1..=most).contains(&pixels),
            "its pieces of {} × {} px are past the limit of {most} pixels; save it with smaller tiles",
            chunk.0,
            chunk.1
        );

        let tags = if page.is_tiled {
            [Tag::TileOffsets, Tag::TileByteCounts]
        } else {
            [Tag::StripOffsets, Tag::StripByteCounts]
        };
        let [offsets, lengths] = tags.map(|tag| decoder.get_tag_u64_vec(tag).context(DAMAGED));
        let extents: Vec<(u64, u64)> = offsets?.into_iter().zip(lengths?).collect();
        let file_length = path.metadata()?.len();
        ensure!(
            extents.iter().all(|&(offset, length)| length == 0 || offset.saturating_add(length) <= file_length),
            "{DAMAGED}: its pixels lie past the file's end"
        );
        Ok(Some(Self {
            path: path.into(),
            at: page.at,
            size: page.size,
            chunk,
            codec,
            extents,
            idle: Mutex::new(vec![decoder]),
        }))
    }

    /// The pixels from the chunk's top left corner on. A chunk that the scanner left out has none.
    pub fn decode(&self, (column, row): (u32, u32)) -> Result<RgbImage> {
        let across = self.size.0.div_ceil(self.chunk.0) as usize;
        let index = row as usize * across + column as usize;
        let &(offset, length) = self.extents.get(index).context(DAMAGED)?;
        if length == 0 {
            return Ok(RgbImage::new(0, 0));
        }
        let needed =
            (self.chunk.0.min(self.size.0 - column * self.chunk.0), self.chunk.1.min(self.size.1 - row * self.chunk.1));
        ensure!(
            u64::from(needed.0) * u64::from(needed.1) <= (1 << 24) + length * MOST_PIXELS_PER_BYTE,
            "{DAMAGED}: a piece is too short for its pixels"
        );

        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut decoder = spare.map_or_else(|| pages::decoder(&self.path, self.at), Ok)?;
        let mut raw = || {
            let mut bytes = vec![0; length as usize];
            decoder.inner().seek(SeekFrom::Start(offset))?;
            decoder.inner().read_exact(&mut bytes).map(|()| bytes).context(DAMAGED)
        };
        let pixels = match &self.codec {
            Codec::Jpeg { tables, is_rgb } => jpeg::decode_tile(&raw()?, tables, *is_rgb, self.chunk)?,
            Codec::Jpeg2000 { is_ycbcr } => jpeg2000::decode_tile(&raw()?, *is_ycbcr, self.chunk)?,
            Codec::Samples(layout) => {
                let per_plane = across * self.size.1.div_ceil(self.chunk.1) as usize;
                let planes = (0..if layout.is_planar { layout.samples } else { 1 })
                    .map(|plane| eight_bits(&mut decoder, index + plane * per_plane));
                layout.rgb(planes.collect::<Result<_>>()?, needed)?
            }
        };
        idle().push(decoder);
        ensure!(
            pixels.width() >= needed.0 && pixels.height() >= needed.1,
            "{DAMAGED}: a tile is smaller than its header says"
        );
        Ok(pixels)
    }
}

fn eight_bits(decoder: &mut Decoder<Patched>, index: usize) -> Result<Vec<u8>> {
    match decoder.read_chunk(u32::try_from(index)?).context(DAMAGED)? {
        DecodingResult::U8(samples) => Ok(samples),
        DecodingResult::U16(samples) => {
            Ok(samples.iter().map(|&sample| ((u32::from(sample) + 128) / 257) as u8).collect())
        }
        _ => bail!(DAMAGED),
    }
}

impl Layout {
    fn rgb(&self, mut planes: Vec<Vec<u8>>, (width, height): (u32, u32)) -> Result<RgbImage> {
        let count = width as usize * height as usize;
        // The `tiff` crate drops an extra sample of unspecified meaning.
        let step = if self.is_planar { 1 } else { planes[0].len() / count };
        let needed = self.colours + usize::from(self.premultiplied.is_some());
        ensure!(planes.iter().all(|plane| plane.len() >= count) && step * planes.len() >= needed, DAMAGED);
        if (step, self.colours) == (3, 3) {
            return RgbImage::from_raw(width, height, planes.remove(0)).context(DAMAGED);
        }
        let pixel = |index: usize| {
            let sample =
                |which: usize| if self.is_planar { planes[which][index] } else { planes[0][index * step + which] };
            let colour = [0, 1, 2].map(|channel| match &self.palette {
                Some(palette) => (palette[channel * 256 + usize::from(sample(0))] >> 8) as u8,
                None => sample(channel % self.colours),
            });
            self.premultiplied.map_or(colour, |premultiplied| on_glass(colour, sample(self.colours), premultiplied))
        };
        RgbImage::from_raw(width, height, (0..count).map(pixel).collect::<Vec<_>>().into_flattened()).context(DAMAGED)
    }
}

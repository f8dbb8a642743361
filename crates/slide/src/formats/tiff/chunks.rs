//! Decompresses the chunks of one page. "Chunk" is the word for a tile or a strip.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{
    file::{Contents, Page, Tables, TiffFile, photometric},
    metadata,
};
use crate::{
    codecs::{
        Samples, jpeg,
        jpeg2000::{self, ColourHint},
        lossless::Compression,
        webp,
    },
    formats::flat,
    source::DAMAGED,
};

const MAX_TILE_PIXELS: u64 = 1 << 26;
/// A chunk that claims more pixels for each of its bytes is refused before memory is allocated for it.
const MAX_PIXELS_PER_BYTE: u64 = 4096;
/// Chunks up to this size are let through, since blank ones compress to almost nothing.
const SMALL_CHUNK_PIXELS: u64 = 1 << 24;
/// A strip that is declared taller than its image is taken to be padded only up to this height.
const MAX_PADDED_ROWS: u32 = 4096;
/// Any 4 KB of zeros in a chunk include an aligned block of this many bytes.
const BLANK_BLOCK: usize = 2048;

/// A chunk's column and row.
pub(super) type Place = (u32, u32);

enum Codec {
    Lossless(Compression),
    Jpeg {
        is_tagged_rgb: bool,
    },
    Jpeg2000(ColourHint),
    WebP,
    /// Fax compressions, which only the `image` crate decodes.
    Fax,
}

impl Codec {
    /// `first` is the file's first page, since most writers name themselves only there.
    fn of(page: &Page, first: &Page) -> Result<Self> {
        Ok(match page.compression {
            2..=4 => Self::Fax,
            7 => Self::Jpeg { is_tagged_rgb: page.photometric == photometric::RGB && !page.is_planar },
            33003..=33005 | 34712 => Self::Jpeg2000(match page.compression {
                33003 if metadata::is_svs(first) => ColourHint::AperioYcbcr,
                _ if page.photometric == photometric::YCBCR => ColourHint::Ycbcr,
                33003 => ColourHint::MaybeYcbcr,
                33004 if first.software.is_empty() => ColourHint::LibvipsYcbcr,
                _ => ColourHint::Rgb,
            }),
            34927 | 50001 => Self::WebP,
            code => Self::Lossless(Compression::from_tiff(code).with_context(|| {
                format!("its TIFF compression ({code}) is not supported: save it with JPEG, JPEG 2000, LZW or Deflate")
            })?),
        })
    }
}

pub(super) struct Chunks {
    contents: Arc<Contents>,
    pub tables: Tables,
    codec: Codec,
    pub size: (u32, u32),
    pub chunk: (u32, u32),
    /// How many chunks there are at each place: one for each sample of a planar page, and otherwise one.
    pub planes: usize,
    /// The samples of a pixel that are in one chunk.
    channels: usize,
    bits: u32,
    has_predictor: bool,
    has_reversed_bits: bool,
}

impl Chunks {
    pub fn open(file: &mut TiffFile, page: &Page, first: &Page) -> Result<Self> {
        let codec = Codec::of(page, first)?;
        ensure!(
            (1..=5).contains(&page.samples),
            "it holds {} channels, so it is not an RGB image of H&E",
            page.samples
        );
        ensure!((1..=64).contains(&page.bits) && page.pixels() > 0, DAMAGED);
        let is_clipped = !page.is_tiled && page.chunk.1 > MAX_PADDED_ROWS;
        let (width, height) = (page.chunk.0, if is_clipped { page.chunk.1.min(page.size.1) } else { page.chunk.1 });
        let limit = if page.is_tiled { MAX_TILE_PIXELS } else { flat::MAX_PIXELS };
        ensure!(
            (1..=limit).contains(&(u64::from(width) * u64::from(height))),
            "its pieces of {width} × {height} px are past the limit of {limit} pixels; save it with smaller tiles"
        );
        let planes = if page.is_planar { page.samples as usize } else { 1 };
        let chunks = Self {
            contents: file.contents.clone(),
            tables: file.tables(page).context(DAMAGED)?,
            codec,
            size: page.size,
            chunk: (width, height),
            planes,
            channels: page.samples as usize / planes,
            bits: page.bits,
            has_predictor: page.predictor == 2,
            has_reversed_bits: page.has_reversed_bits,
        };
        let (across, down) = chunks.count();
        ensure!(
            (chunks.tables.extents.len() / planes) as u64 >= u64::from(across) * u64::from(down),
            "{DAMAGED}: it lists too few tiles or strips"
        );
        Ok(chunks)
    }

    /// Whether the codec itself turns YCbCr into RGB.
    pub fn converts_colours(&self) -> bool {
        matches!(self.codec, Codec::Jpeg { .. } | Codec::Jpeg2000(_) | Codec::WebP) && self.channels >= 3
    }

    /// libvips converts a level to YCbCr in place and then reduces it for the next, which it converts again. So only
    /// the full resolution of its JPEG 2000 pyramids has true colours.
    pub fn is_wrong_when_reduced(&self) -> bool {
        matches!(self.codec, Codec::Jpeg2000(ColourHint::LibvipsYcbcr)) && self.channels == 3
    }

    /// Whether [`Self::decode`] can be used.
    pub fn is_decodable(&self) -> bool {
        match self.codec {
            Codec::Lossless(_) => [8, 16].contains(&self.bits),
            Codec::Jpeg { .. } => [1, 3].contains(&self.channels),
            Codec::Jpeg2000(_) | Codec::WebP => true,
            Codec::Fax => false,
        }
    }

    fn count(&self) -> (u32, u32) {
        (self.size.0.div_ceil(self.chunk.0), self.size.1.div_ceil(self.chunk.1))
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        let (across, down) = self.count();
        (0..down).flat_map(move |row| (0..across).map(move |column| (column, row)))
    }

    /// The size of the part of a chunk that lies inside the image.
    pub fn size_at(&self, (column, row): Place) -> (u32, u32) {
        (self.chunk.0.min(self.size.0 - column * self.chunk.0), self.chunk.1.min(self.size.1 - row * self.chunk.1))
    }

    fn extent(&self, (column, row): Place, plane: usize) -> (u64, u64) {
        let (across, down) = self.count();
        self.tables.extents[(plane * down as usize + row as usize) * across as usize + column as usize]
    }

    /// The compressed bytes of all planes at this place. A chunk that the scanner left out has none.
    pub fn stored_bytes(&self, place: Place) -> u64 {
        (0..self.planes).map(|plane| self.extent(place, plane).1).sum()
    }

    /// The result starts at the chunk's top left corner, and covers at least [`Self::size_at`].
    pub fn decode(&self, place: Place, plane: usize) -> Result<Samples> {
        let needed = self.size_at(place);
        let data = self.read(place, plane)?;
        let is_grey = self.channels < 3;
        let samples = match self.codec {
            Codec::Lossless(compression) => {
                let bytes = self.decompress(compression, data, needed.1)?;
                Samples { size: (self.chunk.0, needed.1), channels: self.channels, values: self.to_eight_bits(bytes) }
            }
            Codec::Jpeg { is_tagged_rgb } => {
                jpeg::decode(&jpeg::complete_tile(&data, &self.tables.jpeg, is_tagged_rgb)?, is_grey, self.chunk)?
            }
            Codec::Jpeg2000(hint) => jpeg2000::decode(&data, if is_grey { 1 } else { 3 }, hint, self.chunk)?,
            Codec::WebP => webp::decode(&data, self.chunk)?,
            Codec::Fax => bail!("fax compression cannot be read in pieces"),
        };
        let (width, height) = samples.size;
        ensure!(width >= needed.0 && height >= needed.1, "{DAMAGED}: a tile is smaller than its header says");
        ensure!(samples.values.len() == width as usize * height as usize * samples.channels, DAMAGED);
        Ok(samples)
    }

    /// Checks the checksums and stream ends of every chunk, for a page that another decoder will read.
    pub fn verify(&self) -> Result<()> {
        for place in self.places() {
            for plane in 0..self.planes {
                let data = self.read(place, plane)?;
                match self.codec {
                    Codec::Lossless(compression) => drop(self.decompress(compression, data, self.size_at(place).1)?),
                    Codec::Jpeg { .. } => jpeg::ensure_complete(&data)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn read(&self, place: Place, plane: usize) -> Result<Vec<u8>> {
        let extent = self.extent(place, plane);
        // Samples of less than a byte pack that much more tightly.
        let allowed = SMALL_CHUNK_PIXELS + extent.1 * MAX_PIXELS_PER_BYTE * u64::from(8 / self.bits).max(1);
        ensure!(
            u64::from(self.chunk.0) * u64::from(self.size_at(place).1) <= allowed,
            "{DAMAGED}: a piece is too short for its pixels"
        );
        let data = self.contents.read(extent).context("cannot read the file")?;
        ensure!(!self.has_blank_block(&data), "{DAMAGED}: a tile or strip is partly overwritten with zeros");
        Ok(data)
    }

    /// A failed copy leaves whole disk sectors of zeros. Most compressions have no checksum to show that, but they
    /// never write such a run themselves.
    fn has_blank_block(&self, data: &[u8]) -> bool {
        let block = match self.codec {
            Codec::Lossless(Compression::None | Compression::Deflate) | Codec::Fax => return false,
            // With optimised tables, each 8 × 8 block of a flat colour is a few zero bits.
            Codec::Jpeg { .. } => BLANK_BLOCK.max(self.chunk.0 as usize * self.chunk.1 as usize / 64),
            _ => BLANK_BLOCK,
        };
        // Zeros after the end of the stream are padding.
        let end = data.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        data[..end].chunks_exact(block).any(|block| block.iter().all(|&byte| byte == 0))
    }

    fn decompress(&self, compression: Compression, mut data: Vec<u8>, rows: u32) -> Result<Vec<u8>> {
        if self.has_reversed_bits {
            data.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        let row_bytes = (self.chunk.0 as usize * self.channels * self.bits as usize).div_ceil(8);
        compression.decompress(data, row_bytes * rows as usize, row_bytes * self.chunk.1 as usize).context(DAMAGED)
    }

    fn to_eight_bits(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.bits == 8 {
            self.undo_predictor(&mut bytes, u8::wrapping_add);
            return bytes;
        }
        let word = if self.contents.is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let mut words: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| word(pair)).collect();
        self.undo_predictor(&mut words, u16::wrapping_add);
        words.iter().map(|&word| ((u32::from(word) + 128) / 257) as u8).collect()
    }

    /// With the horizontal predictor, each sample is stored as its difference from that of the pixel to its left.
    fn undo_predictor<T: Copy + Default>(&self, samples: &mut [T], add: impl Fn(T, T) -> T) {
        if !self.has_predictor {
            return;
        }
        for row in samples.chunks_exact_mut(self.chunk.0 as usize * self.channels) {
            for channel in 0..self.channels {
                let mut sum = T::default();
                for pixel in row.chunks_exact_mut(self.channels) {
                    sum = add(sum, pixel[channel]);
                    pixel[channel] = sum;
                }
            }
        }
    }
}

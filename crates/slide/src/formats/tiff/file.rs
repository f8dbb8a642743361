//! A TIFF file's pages and their tags, including the pages in sub-directories.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use tiff::{
    decoder::{Decoder, IfdDecoder, ifd::Value},
    tags::{ByteOrder, IfdPointer, Tag, Type, ValueBuffer},
};

use crate::source::DAMAGED;

/// A slide has about ten pages, and a stack of thousands is no slide.
const MAX_PAGES: usize = 4096;
const XMP: Tag = Tag::Unknown(700);
const HAMAMATSU: Tag = Tag::Unknown(65420);

/// The values of the tag PhotometricInterpretation.
pub(super) mod photometric {
    pub const WHITE_IS_ZERO: u32 = 0;
    pub const BLACK_IS_ZERO: u32 = 1;
    pub const RGB: u32 = 2;
    pub const PALETTE: u32 = 3;
    pub const YCBCR: u32 = 6;
}

pub(super) struct Page {
    /// Where the page's directory is in the file, which identifies the page.
    pub offset: u64,
    /// The offset of the page whose sub-directory this is.
    pub parent: Option<u64>,
    /// Whether the page is marked as a reduced copy of another, or as a mask.
    pub is_derived: bool,
    pub size: (u32, u32),
    pub is_tiled: bool,
    /// The size of a tile or strip. A strip may be declared taller than the image.
    pub chunk: (u32, u32),
    pub samples: u32,
    pub bits: u32,
    pub is_unsigned: bool,
    /// Whether each sample has chunks of its own.
    pub is_planar: bool,
    pub photometric: u32,
    /// 1 if the sample after the colours is a premultiplied opacity, 2 if it is a plain one, and otherwise 0.
    pub extra_sample: u32,
    pub compression: u32,
    pub predictor: u32,
    pub has_reversed_bits: bool,
    pub orientation: u32,
    pub description: String,
    pub software: String,
    /// Whether the page has Ventana's or Hamamatsu's private tags.
    pub has_scanner_tags: bool,
    /// Pixels per unit, across and down.
    pub resolution: Option<[f64; 2]>,
    pub resolution_unit: u32,
}

impl Page {
    pub fn pixels(&self) -> u64 {
        u64::from(self.size.0) * u64::from(self.size.1)
    }

    fn read(tags: &mut IfdDecoder, offset: u64, parent: Option<u64>) -> Result<Self> {
        let size = (tags.get_tag_u32(Tag::ImageWidth)?, tags.get_tag_u32(Tag::ImageLength)?);
        let is_tiled = tags.find_entry(Tag::TileWidth).is_some();
        let chunk = if is_tiled {
            (tags.get_tag_u32(Tag::TileWidth)?, tags.get_tag_u32(Tag::TileLength)?)
        } else {
            (size.0, number(tags, Tag::RowsPerStrip, size.1))
        };
        let samples = number(tags, Tag::SamplesPerPixel, 1);
        let is_ventana = tags.get_tag_u8_vec(XMP).is_ok_and(|xmp| xmp.windows(6).any(|word| word == b"<iScan"));
        Ok(Self {
            offset,
            parent,
            is_derived: number(tags, Tag::NewSubfileType, 0) & 0b101 != 0,
            size,
            is_tiled,
            chunk,
            samples,
            bits: number(tags, Tag::BitsPerSample, 1),
            is_unsigned: number(tags, Tag::SampleFormat, 1) == 1,
            is_planar: number(tags, Tag::PlanarConfiguration, 1) == 2 && samples > 1,
            photometric: number(tags, Tag::PhotometricInterpretation, photometric::BLACK_IS_ZERO),
            extra_sample: number(tags, Tag::ExtraSamples, 0),
            compression: number(tags, Tag::Compression, 1),
            predictor: number(tags, Tag::Predictor, 1),
            has_reversed_bits: number(tags, Tag::FillOrder, 1) == 2,
            orientation: number(tags, Tag::Orientation, 1),
            description: text(tags, Tag::ImageDescription),
            software: text(tags, Tag::Software),
            has_scanner_tags: is_ventana || tags.find_entry(HAMAMATSU).is_some(),
            resolution: ratio(tags, Tag::XResolution).map(|x| [x, ratio(tags, Tag::YResolution).unwrap_or(x)]),
            resolution_unit: number(tags, Tag::ResolutionUnit, 2),
        })
    }
}

/// The tag's first value.
fn number(tags: &mut IfdDecoder, tag: Tag, default: u32) -> u32 {
    tags.find_tag_unsigned_vec(tag).ok().flatten().and_then(|values| values.first().copied()).unwrap_or(default)
}

fn ratio(tags: &mut IfdDecoder, tag: Tag) -> Option<f64> {
    let Ok(Value::Rational(numerator, denominator)) = tags.get_tag(tag) else { return None };
    Some(f64::from(numerator) / f64::from(denominator))
}

/// Scanners put Latin-1 and UTF-8 into these ASCII fields, so the bytes are read as they are.
fn text(tags: &mut IfdDecoder, tag: Tag) -> String {
    let mut value = ValueBuffer::empty(Type::ASCII);
    let found = tags.find_tag_buf(tag, &mut value).map(|_| String::from_utf8_lossy(value.as_bytes()));
    found.unwrap_or_default().trim_end_matches('\0').to_owned()
}

/// A page's long tags, which are read only if its pixels may be.
pub(super) struct Tables {
    /// Each chunk's offset and length in the file.
    pub extents: Vec<(u64, u64)>,
    pub jpeg: Vec<u8>,
    pub palette: Option<Vec<u16>>,
}

pub(super) struct TiffFile {
    decoder: Decoder<BufReader<File>>,
    pub contents: Arc<Contents>,
}

impl TiffFile {
    /// The file, and its pages in their order. There is at least one page.
    pub fn open(path: &Path) -> Result<(Self, Vec<Page>)> {
        let open = || File::open(path).context("cannot read the file");
        let decoder = Decoder::new(BufReader::new(open()?)).context(DAMAGED)?;
        let contents = Contents { file: open()?, is_big_endian: decoder.byte_order() == ByteOrder::BigEndian };
        let mut file = Self { decoder, contents: Arc::new(contents) };
        let pages = file.pages().context(DAMAGED)?;
        Ok((file, pages))
    }

    fn pages(&mut self) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![(self.decoder.ifd_pointer().context("it has no image")?, None)];
        while let Some((pointer, parent)) = waiting.pop() {
            if pointer.0 == 0 || !seen.insert(pointer.0) {
                continue;
            }
            ensure!(seen.len() <= MAX_PAGES, "it has more than {MAX_PAGES} images");
            let directory = self.decoder.read_directory(pointer)?;
            let mut tags = self.decoder.read_directory_tags(&directory);
            pages.push(Page::read(&mut tags, pointer.0, parent)?);
            let children = tags.get_tag(Tag::SubIfd).and_then(Value::into_ifd_vec).unwrap_or_default();
            waiting.extend(directory.next().map(|next| (next, parent)));
            waiting.extend(children.into_iter().take(MAX_PAGES).map(|child| (child, Some(pointer.0))));
        }
        ensure!(!pages.is_empty(), "it has no image");
        Ok(pages)
    }

    pub fn tables(&mut self, page: &Page) -> Result<Tables> {
        let directory = self.decoder.read_directory(IfdPointer(page.offset))?;
        let mut tags = self.decoder.read_directory_tags(&directory);
        let [offsets, lengths] = if page.is_tiled {
            [Tag::TileOffsets, Tag::TileByteCounts]
        } else {
            [Tag::StripOffsets, Tag::StripByteCounts]
        };
        let extents: Vec<_> = tags.get_tag_u64_vec(offsets)?.into_iter().zip(tags.get_tag_u64_vec(lengths)?).collect();
        let end = self.contents.file.metadata()?.len();
        for &(offset, length) in extents.iter().filter(|(_, length)| *length > 0) {
            ensure!(offset > 0, "the list of its tiles or strips is partly blank");
            ensure!(offset.saturating_add(length) <= end, "its pixels lie past the file's end");
        }
        Ok(Tables {
            extents,
            jpeg: tags.get_tag_u8_vec(Tag::JPEGTables).unwrap_or_default(),
            palette: tags.get_tag_u16_vec(Tag::ColorMap).ok(),
        })
    }
}

/// The file's bytes, which any number of threads can read at once.
pub(super) struct Contents {
    file: File,
    pub is_big_endian: bool,
}

impl Contents {
    pub fn read(&self, (offset, length): (u64, u64)) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        #[cfg(unix)]
        std::os::unix::fs::FileExt::read_exact_at(&self.file, &mut bytes, offset)?;
        #[cfg(windows)]
        if std::os::windows::fs::FileExt::seek_read(&self.file, &mut bytes, offset)? < bytes.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }
}

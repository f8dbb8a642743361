//! The images in a TIFF file, those in sub-directories too.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Result, ensure};
use tiff::{
    decoder::{Decoder, Limits, ifd::Value},
    tags::{ByteOrder, IfdPointer, Tag, Type, ValueBuffer},
};

/// A slide has about ten; a stack of thousands is no slide.
const MOST_PAGES: usize = 4096;

pub(super) struct Page {
    /// Where its directory is in the file.
    pub at: u64,
    pub parent: Option<u64>,
    pub has_children: bool,
    pub size: (u32, u32),
    pub is_tiled: bool,
    pub samples: u32,
    pub description: String,
    pub software: String,
    pub has_scanner_tags: bool,
    /// Pixels per unit, across and down.
    pub resolution: Option<[f64; 2]>,
    pub resolution_unit: Option<u32>,
}

impl Page {
    pub fn pixels(&self) -> u64 {
        u64::from(self.size.0) * u64::from(self.size.1)
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Page>> {
    let mut decoder = Decoder::new(BufReader::new(File::open(path)?))?;
    let (mut pages, mut seen) = (Vec::new(), HashSet::new());
    let mut waiting: Vec<_> = decoder.ifd_pointer().map(|IfdPointer(at)| (at, None)).into_iter().collect();
    while let Some((at, parent)) = waiting.pop() {
        if !seen.insert(at) {
            continue;
        }
        ensure!(seen.len() <= MOST_PAGES, "it has more than {MOST_PAGES} images");
        let directory = decoder.read_directory(IfdPointer(at))?;
        let mut tags = decoder.read_directory_tags(&directory);
        // Makers put Latin-1 and UTF-8 into these ASCII fields.
        let mut text = |tag| {
            let mut value = ValueBuffer::empty(Type::ASCII);
            let found = tags.find_tag_buf(tag, &mut value).map(|_| String::from_utf8_lossy(value.as_bytes()));
            found.unwrap_or_default().trim_end_matches('\0').to_owned()
        };
        let (description, software) = (text(Tag::ImageDescription), text(Tag::Software));
        let mut ratio = |tag| match tags.get_tag(tag) {
            Ok(Value::Rational(pixels, units)) => Some(f64::from(pixels) / f64::from(units)),
            _ => None,
        };
        let resolution = ratio(Tag::XResolution).map(|across| [across, ratio(Tag::YResolution).unwrap_or(across)]);
        let children = tags.get_tag(Tag::SubIfd).and_then(Value::into_ifd_vec).unwrap_or_default();
        let is_ventana =
            tags.get_tag_u8_vec(Tag::Unknown(700)).is_ok_and(|xmp| xmp.windows(6).any(|word| word == b"<iScan"));
        pages.push(Page {
            at,
            parent,
            has_children: !children.is_empty(),
            size: (tags.get_tag_u32(Tag::ImageWidth)?, tags.get_tag_u32(Tag::ImageLength)?),
            is_tiled: directory.contains(Tag::TileWidth),
            samples: tags.get_tag_u32(Tag::SamplesPerPixel).unwrap_or(1),
            description,
            software,
            // 65420 is Hamamatsu's.
            has_scanner_tags: is_ventana || directory.contains(Tag::Unknown(65420)),
            resolution,
            resolution_unit: tags.get_tag_u32(Tag::ResolutionUnit).ok(),
        });
        waiting.extend(directory.next().map(|IfdPointer(next)| (next, parent)));
        waiting.extend(children.into_iter().take(MOST_PAGES).map(|IfdPointer(child)| (child, Some(at))));
    }
    Ok(pages)
}

/// A file with some bytes read as others.
pub(super) struct Patched {
    file: BufReader<File>,
    position: u64,
    patches: Vec<(u64, u8)>,
}

impl Read for Patched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        for &(at, byte) in
            self.patches.iter().filter(|(at, _)| (self.position..self.position + count as u64).contains(at))
        {
            buffer[(at - self.position) as usize] = byte;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Patched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}

/// A decoder on the page whose directory is `at`.
///
/// The `tiff` crate decodes neither sub-directories nor palette images. So it is shown a file whose header points
/// at this directory, and in which a palette's indices pass for grey levels.
pub(super) fn decoder(path: &Path, at: u64) -> Result<Decoder<Patched>> {
    let mut file = BufReader::new(File::open(path)?);
    let mut header = [0; 4];
    file.read_exact(&mut header)?;
    let (order, is_big) =
        (if header[0] == b'I' { ByteOrder::LittleEndian } else { ByteOrder::BigEndian }, header.contains(&b'+'));
    let encoded = |value: u64, size: usize| match order {
        ByteOrder::LittleEndian => value.to_le_bytes()[..size].to_vec(),
        ByteOrder::BigEndian => value.to_be_bytes()[8 - size..].to_vec(),
    };
    let (word, count_size) = if is_big { (8, 8) } else { (4, 2) };
    let mut patches: Vec<(u64, u8)> = (word as u64..).zip(encoded(at, word)).collect();

    // Entries are sorted by tag, so this one is among the first few.
    let palette = [encoded(262, 2), encoded(3, 2), encoded(1, word), encoded(3, 2)].concat();
    let (mut entries, entry_size) = (Vec::new(), 4 + 2 * word);
    file.seek(SeekFrom::Start(at.saturating_add(count_size)))?;
    file.by_ref().take(10 * entry_size as u64).read_to_end(&mut entries)?;
    if let Some(index) = entries.chunks(entry_size).position(|entry| entry.starts_with(&palette)) {
        patches.extend((at + count_size + (index * entry_size + 4 + word) as u64..).zip(encoded(1, 2)));
    }
    file.rewind()?;
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 8 << 30;
    limits.intermediate_buffer_size = 8 << 30;
    Ok(Decoder::new(Patched { file, position: 0, patches })?.with_limits(limits))
}

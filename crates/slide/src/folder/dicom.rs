//! Groups DICOM files into slides. A slide is a series, with a file for each level, and OpenSlide opens all of it
//! from any one of its files.

use std::{
    cmp::Reverse,
    collections::{HashMap, hash_map::Entry},
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
};

use crate::extensions::has_extension;

/// A group number and an element number.
type Tag = (u16, u16);

const SERIES_INSTANCE_UID: Tag = (0x0020, 0x000E);
/// The group of the tags that open an item and close an item or a sequence.
const DELIMITERS: u16 = 0xFFFE;
const ITEM: Tag = (DELIMITERS, 0xE000);
const UNDEFINED_LENGTH: u32 = u32::MAX;
/// The value representations whose length takes four bytes instead of two.
const LONG_VALUES: [&[u8]; 13] =
    [b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"];
/// A slide has about a hundred elements before its series' identifier.
const MAX_ELEMENTS: usize = 100_000;

/// Keeps the largest file of each series, which is its full resolution, in the place of the series' first file.
pub(super) fn one_per_series(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let rank = |file: &Path| (file.metadata().map_or(0, |facts| facts.len()), Reverse(file.to_owned()));
    let mut kept: Vec<PathBuf> = Vec::new();
    let mut places = HashMap::new();
    for file in files {
        let Some(series) = series(&file) else {
            kept.push(file);
            continue;
        };
        // OpenSlide looks in one folder only, so a copy in another folder is another slide.
        let folder = std::path::absolute(&file).ok().map(|path| path.with_file_name(""));
        match places.entry((folder, series)) {
            Entry::Vacant(place) => {
                place.insert(kept.len());
                kept.push(file);
            }
            Entry::Occupied(place) if rank(&file) > rank(&kept[*place.get()]) => kept[*place.get()] = file,
            Entry::Occupied(_) => {}
        }
    }
    kept
}

/// The file's SeriesInstanceUID, if it is a DICOM file that has one.
pub(super) fn series(path: &Path) -> Option<Vec<u8>> {
    // Archives often name these files by a number or by a dotted identifier, with no extension.
    let has_no_extension = path.extension().is_none_or(|end| end.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    if !(has_no_extension || has_extension(path, &["dcm", "dicom"])) || !path.is_file() {
        return None;
    }
    let mut file = BufReader::new(File::open(path).ok()?);
    if !next::<132>(&mut file)?.ends_with(b"DICM") {
        return None;
    }
    // Sequences refer to other series, so only an identifier outside all of them counts.
    let mut depth = 0_usize;
    for _ in 0..MAX_ELEMENTS {
        let (tag, length) = element_header(&mut file)?;
        if tag.0 == DELIMITERS && tag != ITEM {
            depth = depth.checked_sub(1)?;
        } else if depth == 0 && tag >= SERIES_INSTANCE_UID {
            let mut uid = Vec::new();
            file.take(length.min(64).into()).read_to_end(&mut uid).ok()?;
            uid.retain(|&byte| byte != 0 && byte != b' ');
            return (tag == SERIES_INSTANCE_UID && !uid.is_empty()).then_some(uid);
        } else if length == UNDEFINED_LENGTH {
            depth += 1;
        } else {
            file.seek_relative(length.into()).ok()?;
        }
    }
    None
}

/// An element's tag and the length of its value.
fn element_header(file: &mut impl Read) -> Option<(Tag, u32)> {
    let tag = (u16::from_le_bytes(next(file)?), u16::from_le_bytes(next(file)?));
    let field: [u8; 4] = next(file)?;
    // With explicit value representations, two capitals come before the length.
    let representation = &field[..2];
    let length = if tag.0 == DELIMITERS || !representation.iter().all(u8::is_ascii_uppercase) {
        u32::from_le_bytes(field)
    } else if LONG_VALUES.contains(&representation) {
        u32::from_le_bytes(next(file)?)
    } else {
        u16::from_le_bytes([field[2], field[3]]).into()
    };
    Some((tag, length))
}

fn next<const N: usize>(file: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).ok().map(|()| bytes)
}

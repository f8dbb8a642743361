//! What a file's first bytes say of its format.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};

pub(super) const UNKNOWN: &str = "the file is not a JPEG, PNG, TIFF or slide (one that is cut short may look so too)";

#[derive(PartialEq)]
pub(super) enum Signature {
    Dicom,
    Tiff,
    Jpeg,
    Png,
    Unknown,
}

impl Signature {
    pub fn of(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(132).read_to_end(&mut start)).context("cannot read the file")?;
        ensure!(!start.is_empty(), "the file is empty");
        Ok(match start[..] {
            // A DICOM file may start with a TIFF header too.
            _ if start.get(128..) == Some(b"DICM") => Self::Dicom,
            [b'I', b'I', b'*' | b'+', 0, ..] | [b'M', b'M', 0, b'*' | b'+', ..] => Self::Tiff,
            [0xFF, 0xD8, 0xFF, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            _ => Self::Unknown,
        })
    }
}

//! Tells the kinds of tensor file apart.

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, is_separator},
};

use anyhow::{Result, ensure};

use crate::check_writable;

/// A kind of file, and the newest version of it that this program knows.
#[derive(Clone, Copy)]
pub struct Format {
    pub kind: &'static str,
    pub version: u32,
}

/// The first bytes of a file, or none if it cannot be read.
fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).ok();
    start
}

impl Format {
    /// Whether the file says that it is of this kind.
    pub fn is_in(self, path: &Path) -> bool {
        // The kind is the first thing in the metadata, which is the first thing in the file.
        String::from_utf8_lossy(&start_of(path)).contains(&format!(r#"{{\"kind\":\"{}\""#, self.kind))
    }

    /// Fails if a file of this kind cannot be written to `path`, or would replace a file of another kind. Long jobs
    /// call this before they start.
    pub fn check_destination(self, path: &Path) -> Result<()> {
        let names_folder = path.is_dir() || path.to_string_lossy().ends_with(is_separator);
        ensure!(!names_folder, "{} is a folder; name a file, such as NAME.safetensors", path.display());
        ensure!(
            start_of(path).is_empty() || self.is_in(path),
            "{} exists and is not a {}, so it will not be replaced",
            path.display(),
            self.kind
        );
        check_writable(path)
    }
}

/// The error for a file that holds a PyTorch state dict where a file of whyslide's own was expected.
#[derive(Clone, Copy, Debug)]
pub struct ForeignWeights {
    /// The [`Format::kind`] that was expected.
    pub expected: &'static str,
}

impl fmt::Display for ForeignWeights {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "it holds PyTorch weights, and is not a whyslide {}", self.expected)
    }
}

impl std::error::Error for ForeignWeights {}

/// Whether the file looks like the output of `torch.save`: a zip archive around a pickle, or a bare pickle.
pub(crate) fn is_torch_file(file: &[u8]) -> bool {
    const PICKLE_NAME: &[u8] = b"data.pkl";
    match file {
        // A safetensors file starts with the length of its JSON header, which can look like either signature.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => false,
        [b'P', b'K', 3, 4, ..] => file.windows(PICKLE_NAME.len()).any(|name| name == PICKLE_NAME),
        [0x80, 2..=5, ..] => file.len() > 8,
        _ => false,
    }
}

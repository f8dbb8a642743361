//! Hashes that identify contents, and stamps that show when a file has changed.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// Files up to this size are hashed whole.
const WHOLLY_HASHED: u64 = 64 << 20;
const PIECE: u64 = 1 << 17;

/// The SHA-256 of the concatenated parts, in hexadecimal.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Identifies a file by its contents. A large file is identified by its length and 64 evenly spaced pieces.
pub fn file_fingerprint(path: &Path) -> Result<String> {
    const PIECES: u64 = 64;
    let pieces = || -> io::Result<Vec<u8>> {
        let mut file = fs::File::open(path)?;
        let mut bytes = Vec::new();
        let length = file.metadata()?.len();
        if length <= WHOLLY_HASHED {
            return file.read_to_end(&mut bytes).map(|_| bytes);
        }
        bytes.extend(length.to_le_bytes());
        for piece in 0..PIECES {
            file.seek(SeekFrom::Start((length - PIECE) / (PIECES - 1) * piece))?;
            Read::by_ref(&mut file).take(PIECE).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    };
    Ok(fingerprint([&pieces().with_context(|| format!("cannot read {}", path.display()))?[..]]))
}

/// Whether the file is so large that its fingerprint reads only samples of it, and so can miss a small change.
pub fn is_sampled(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > WHOLLY_HASHED)
}

/// A file's size in bytes and its modification time in nanoseconds since 1970. It reads no contents, and is empty
/// if there is no such file.
pub fn modification_stamp(path: &Path) -> String {
    let Ok(file) = path.metadata() else { return String::new() };
    let nanoseconds = match file.modified().unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    format!("{} {nanoseconds}", file.len())
}

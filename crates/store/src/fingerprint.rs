use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

const WHOLLY_HASHED: u64 = 64 << 20;
const PIECE: u64 = 1 << 17;

/// The SHA-256 of the parts joined, in hexadecimal.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Identifies a file's contents. Of a slide it reads only its length and 64 pieces spread evenly over it.
pub fn file_fingerprint(path: &Path) -> Result<String> {
    const PIECES: u64 = 64;
    let pieces = || -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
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

/// Changes whenever the file does: for one too large to hash whole, it takes in the time of its last change.
pub fn file_stamp(path: &Path) -> Result<String> {
    let changed = path.metadata().ok().filter(|file| file.len() > WHOLLY_HASHED).and_then(|file| file.modified().ok());
    Ok(format!("{} {changed:?}", file_fingerprint(path)?))
}

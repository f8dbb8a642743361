//! Reading the JSON files of a results folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};

/// The version of each JSON file that has one.
pub(crate) const FORMAT: u32 = 1;

fn parse<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T> {
    serde_json::from_slice(bytes).with_context(|| format!("{} is damaged", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&whyslide_store::read(path)?, path)
}

/// Refuses a file whose `format` is newer than this program's.
pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let bytes = whyslide_store::read(path)?;
    let Versioned { format } = parse(&bytes, path)?;
    ensure!(format <= FORMAT, "{} has format {format}: use a newer whyslide", path.display());
    parse(&bytes, path)
}

/// `None` only if the file is known to be absent. A share that does not answer is an error.
pub(crate) fn read_if_present<T>(path: &Path, read: fn(&Path) -> Result<T>) -> Result<Option<T>> {
    let exists = path.try_exists().with_context(|| format!("cannot read {}", path.display()))?;
    exists.then(|| read(path)).transpose()
}

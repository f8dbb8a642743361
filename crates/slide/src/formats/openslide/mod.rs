//! Scanners' own formats, read through OpenSlide.

mod library;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Result, ensure};
use library::{HOW_TO_GET, Handle};

use super::signature::Signature;
use crate::{
    extensions::has_extension,
    source::{Excerpt, Level, Reader, Source, on_glass},
    units::{Point, Scale},
};

struct OpenSlide {
    path: PathBuf,
    handle: Mutex<Arc<Handle>>,
    levels: Vec<Level>,
}

pub(super) fn open(path: &Path) -> Result<Source> {
    let version = &library::api()?.version;
    if has_extension(path, &["czi"]) {
        ensure_version(version, "CZI", "4.0.1")?;
    } else if Signature::of(path)? == Signature::Dicom {
        ensure_version(version, "DICOM", "4.0.0")?;
    }
    let as_named = open_at(path);
    if !path.is_symlink() {
        return as_named;
    }
    // A slide's other files may lie beside the link or beside its target. A DICOM file opens without them, but
    // perhaps only as a reduced level, so the wider result is the whole slide.
    match (as_named, open_at(&path.canonicalize()?)) {
        (Ok(named), Ok(target)) => Ok(if target.size().0 > named.size().0 { target } else { named }),
        (named, target) => named.or(target),
    }
}

fn ensure_version(found: &str, format: &str, needed: &str) -> Result<()> {
    let numbers = |version: &str| -> Vec<u32> {
        version.split(|letter: char| !letter.is_ascii_digit()).map_while(|number| number.parse().ok()).collect()
    };
    ensure!(
        numbers(found) >= numbers(needed),
        "{format} needs OpenSlide {needed} or newer, but version {found} was found. {HOW_TO_GET}"
    );
    Ok(())
}

fn open_at(path: &Path) -> Result<Source> {
    let handle = Handle::open(path)?;
    let level = |index: usize| {
        let name = |part: &str| format!("level[{index}].{part}");
        Some(Level {
            width: handle.property(&name("width"))?,
            height: handle.property(&name("height"))?,
            downsample: [handle.property(&name("downsample"))?; 2],
        })
    };
    let levels: Vec<Level> = (0..).map_while(level).collect();
    ensure!(!levels.is_empty(), "OpenSlide finds no pixels in it");

    let mpp = handle.property("mpp-x").zip(handle.property("mpp-y"));
    let scale = mpp.map(|(x, y)| (Scale { x, y }, "OpenSlide's mpp"));
    let magnification = handle.property("objective-power");
    let offset = Point { x: handle.property("bounds-x").unwrap_or(0.), y: handle.property("bounds-y").unwrap_or(0.) };
    let format = format!("{}, through OpenSlide", handle.property::<String>("vendor").unwrap_or_default());
    let reader = OpenSlide { path: path.into(), handle: Mutex::new(Arc::new(handle)), levels: levels.clone() };
    Ok(Source { offset, magnification, ..Source::new(&format, levels, scale, reader) })
}

impl OpenSlide {
    /// One bad tile, met by any thread, spoils the shared handle for good. A read that fails is therefore tried again
    /// on a handle of its own, which replaces the shared one if the read succeeds.
    fn read_region(&self, level: usize, corner: [i64; 2], size: (u32, u32)) -> Result<Vec<u32>> {
        let shared = || self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = shared().clone();
        handle.read_region(level, corner, size).or_else(|_| {
            let fresh = Handle::open(&self.path)?;
            let words = fresh.read_region(level, corner, size)?;
            *shared() = Arc::new(fresh);
            Ok(words)
        })
    }
}

impl Reader for OpenSlide {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let Level { width, height, downsample } = self.levels[level];
        // OpenSlide would shift a corner outside the slide by part of a pixel.
        let Some((corner, size)) = excerpt.overlap((0, 0), (width, height)) else { return Ok(()) };
        let in_level_0 = [corner.0, corner.1].map(|at| (at as f64 * downsample[0]).round() as i64);
        let words = self.read_region(level, in_level_0, size)?;
        let pixels: Vec<[u8; 3]> = words
            .iter()
            .map(|word| word.to_be_bytes())
            .map(|[alpha, colour @ ..]| on_glass(colour, alpha, true))
            .collect();
        excerpt.copy(pixels.as_flattened(), size.0 as usize, corner, size);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for (found, is_enough) in
            [("3.4.1", false), ("4.0.0", false), ("4.0.0-231-g1a2b", false), ("4.0.1", true), ("10.0.0+git", true)]
        {
            assert_eq!(ensure_version(found, "CZI", "4.0.1").is_ok(), is_enough, "{found}");
        }
    }
}

//! TIFF in tiles or strips, read a piece at a time: plain, pyramidal, BigTIFF, Aperio SVS and OME-TIFF.

mod cache;
mod chunks;
mod metadata;
mod pages;

use std::path::Path;

use anyhow::{Context, Result};
use cache::Cache;
use chunks::Chunks;
use image::ImageFormat;
use pages::Page;
use rayon::prelude::*;

use super::{DAMAGED, Excerpt, Level, Reader, Source, flat, openslide};

/// Holds the tiles under a few of the detector's, so that its crops need no second decoding.
const CACHE_BYTES_PER_THREAD: usize = 40 << 20;
/// Strips span the image, so the cache must hold all those under one of the detector's tiles.
const STRIP_ROWS: usize = 2800;

struct Tiff {
    levels: Vec<Chunks>,
    cache: Cache,
}

pub(super) fn open(path: &Path) -> Result<Source> {
    let pages = pages::read(path).context(DAMAGED)?;
    if pages.iter().any(metadata::is_a_scanners) {
        return openslide::open(path);
    }
    let base = pages
        .iter()
        .filter(|page| !metadata::is_label(page))
        .rev()
        .max_by_key(|page| page.pixels())
        .context("the file holds only a label or macro image")?;
    let (format, scale) = metadata::describe(&pages[0], base)?;
    let Some(first) = Chunks::open(path, base)? else { return flat::open(path, ImageFormat::Tiff, scale) };

    let mut smaller: Vec<&Page> = pages.iter().filter(|page| is_level(page, base)).collect();
    smaller.sort_by_key(|page| std::cmp::Reverse(page.pixels()));
    smaller.dedup_by_key(|page| page.size);
    let mut levels = vec![first];
    for page in smaller {
        levels.extend(Chunks::open(path, page)?);
    }
    let strips = if base.is_tiled { 0 } else { (base.size.0 as usize * 3 * STRIP_ROWS).min(2 << 30) };
    let cache = Cache::new(CACHE_BYTES_PER_THREAD * rayon::current_num_threads() + strips);
    let planes = pages.iter().filter(|page| page.size == base.size && page.is_tiled == base.is_tiled).count();
    Ok(Source {
        planes,
        ..Source::new(
            format,
            levels.iter().map(|level| Level::of(level.size, base.size)).collect(),
            scale,
            Tiff { levels, cache },
        )
    })
}

/// Labels and macro images are told by their name, their shape, and by being in strips.
fn is_level(page: &Page, base: &Page) -> bool {
    let factor = f64::from(base.size.0) / f64::from(page.size.0);
    let is_alike = (f64::from(base.size.1) / factor - f64::from(page.size.1)).abs()
        <= 2. + f64::from(page.size.1) / f64::from(page.size.0);
    let belongs = page.parent.map_or(page.is_tiled && base.is_tiled && !base.has_children, |parent| parent == base.at);
    belongs && factor >= 1.4 && is_alike && !metadata::is_label(page)
}

impl Reader for Tiff {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let chunks = &self.levels[level];
        let span = |start: i64, length: u32, side: u32, size: u32| {
            let [first, end] = [start, start + i64::from(length)].map(|at| at.clamp(0, size.into()) as u32);
            if first < end { first / side..end.div_ceil(side) } else { 0..0 }
        };
        let columns = span(excerpt.left, excerpt.width, chunks.chunk.0, chunks.size.0);
        let places: Vec<_> = span(excerpt.top, excerpt.height, chunks.chunk.1, chunks.size.1)
            .flat_map(|row| columns.clone().map(move |column| (column, row)))
            .collect();
        // In groups, since wide strips would otherwise all be in memory at once.
        for group in places.chunks(256) {
            let decoded = group.par_iter().map(|&place| self.cache.get((level, place), || chunks.decode(place)));
            for (&(column, row), pixels) in group.iter().zip(decoded.collect::<Result<Vec<_>>>()?) {
                let (left, top) = (column * chunks.chunk.0, row * chunks.chunk.1);
                let size = (pixels.width().min(chunks.size.0 - left), pixels.height().min(chunks.size.1 - top));
                excerpt.copy(&pixels, pixels.width() as usize, (left.into(), top.into()), size);
            }
        }
        Ok(())
    }
}

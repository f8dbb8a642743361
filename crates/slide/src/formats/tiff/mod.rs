//! TIFF in tiles or strips, read a piece at a time: plain, pyramidal, BigTIFF, SVS and OME-TIFF.

mod cache;
mod channels;
mod chunks;
mod file;
mod metadata;
mod ome;
mod raster;
mod reader;
mod scenes;
mod series;

use std::{path::Path, sync::Arc};

use anyhow::{Result, ensure};
use cache::TileCache;
use chunks::Chunks;
use file::{Page, TiffFile};
use image::{ImageFormat, metadata::Orientation};
use reader::TiffReader;
use scenes::{Sorter, TiffScene};
use series::Listing;

use super::{flat, mosaic, openslide, upright};
use crate::source::Source;

pub(super) fn open(path: &Path) -> Result<Source> {
    let (file, pages) = TiffFile::open(path)?;
    if pages.iter().any(metadata::needs_openslide) {
        return openslide::open(path);
    }
    let Listing { format, magnification, series } = list(&pages)?;
    let largest = pages.iter().max_by_key(|page| page.pixels()).expect("there is a page");
    let cache = Arc::new(cache::for_page(largest));
    let (scenes, left_out) = Sorter { file, pages: &pages, cache: cache.clone() }.sort(series)?;

    let first = &scenes[0];
    let mut source = if first.rasters.is_empty() {
        ensure!(
            first.series.pages.len() == 1 && first.series.page().offset == pages[0].offset,
            "its pixels are in a rare kind of TIFF, which cannot be read in this layout: save it as 8-bit RGB"
        );
        flat::open(path, ImageFormat::Tiff, first.series.scale, verify_first_page)?
    } else {
        let sources = scenes.iter().map(|scene| open_scene(scene, format, &cache));
        let source = mosaic::join(sources.collect::<Result<_>>()?)?;
        // OpenSlide and QuPath ignore a slide's orientation tag, and outlines drawn there must fit here.
        let is_picture = scenes.len() == 1 && source.levels.len() == 1 && !metadata::is_svs(&pages[0]);
        match u8::try_from(first.series.page().orientation).ok().and_then(Orientation::from_exif) {
            Some(turn) if is_picture && turn != Orientation::NoTransforms => upright::turn(source, turn),
            _ => source,
        }
    };
    source.planes = scenes.iter().map(|scene| scene.series.planes).max().unwrap_or(1);
    source.magnification = magnification;
    source.left_out = left_out;
    Ok(source)
}

fn list(pages: &[Page]) -> Result<Listing<'_>> {
    let top_level: Vec<&Page> = pages.iter().filter(|page| page.parent.is_none()).collect();
    if metadata::is_svs(&pages[0]) {
        return Ok(series::of_svs(&top_level));
    }
    ome::list(&top_level)?.map_or_else(|| series::of_plain_tiff(&top_level), Ok)
}

fn open_scene(scene: &TiffScene, format: &str, cache: &Arc<TileCache>) -> Result<Source> {
    if scene.series.pages.len() == 3 {
        channels::ensure_bright(&scene.rasters[0])?;
    }
    let reader = TiffReader::new(scene.rasters.clone(), cache.clone());
    Ok(Source::new(format, reader.levels.clone(), scene.series.scale, reader))
}

/// Checks the checksums and stream ends of the page that the `image` crate decodes, which it does not do itself.
pub(super) fn verify_first_page(path: &Path) -> Result<()> {
    let (mut file, pages) = TiffFile::open(path)?;
    Chunks::open(&mut file, &pages[0], &pages[0])?.verify()
}

//! Reads rectangles of one image's pyramid, a chunk at a time.

use std::sync::Arc;

use anyhow::Result;
use image::RgbImage;
use rayon::prelude::*;

use super::{cache::TileCache, chunks::Place, raster::Raster};
use crate::{
    resample::{self, Grid},
    source::{Excerpt, Level, Reader},
};

/// Chunks are decoded in groups of this many, since wide strips would otherwise all be in memory at once.
const GROUP: usize = 256;

pub(super) struct TiffReader {
    /// Finest first.
    rasters: Vec<Arc<Raster>>,
    pub levels: Vec<Level>,
    cache: Arc<TileCache>,
}

impl TiffReader {
    pub fn new(rasters: Vec<Arc<Raster>>, cache: Arc<TileCache>) -> Self {
        let levels = rasters.iter().map(|raster| Level::of(raster.layout().size, rasters[0].layout().size)).collect();
        Self { rasters, levels, cache }
    }

    /// The chunks under a rectangle, whose corners are in pixels of that level.
    fn places(&self, level: usize, start: [i64; 2], end: [i64; 2]) -> impl Iterator<Item = Place> {
        let layout = self.rasters[level].layout();
        let span = |axis: usize, side: u32, size: u32| {
            let [first, end] = [start[axis], end[axis]].map(|at| at.clamp(0, size.into()) as u32);
            if first < end { first / side..end.div_ceil(side) } else { 0..0 }
        };
        let columns = span(0, layout.chunk.0, layout.size.0);
        span(1, layout.chunk.1, layout.size.1).flat_map(move |row| columns.clone().map(move |column| (column, row)))
    }

    fn has_pixels(&self, level: usize, place: Place) -> bool {
        let raster = &self.rasters[level];
        !raster.is_missing(place) && (level == 0 || !raster.layout().is_wrong_when_reduced())
    }

    /// An image without pixels stands for glass.
    fn chunk(&self, level: usize, place: Place) -> Result<Arc<RgbImage>> {
        let raster = &self.rasters[level];
        let key = (raster.id, place);
        if self.has_pixels(level, place) {
            return self.cache.get_or_insert_with(&key, || raster.decode(place).map(Arc::new));
        }
        if let Some(pixels) = self.cache.get(&key) {
            return Ok(pixels);
        }
        // Redrawing runs other tasks on this thread while it waits. One of those could want this same chunk, so the
        // cache must not make it wait for this call.
        let pixels = Arc::new(self.redraw(level, place)?);
        self.cache.insert(key, pixels.clone());
        Ok(pixels)
    }

    /// Draws a chunk from the finer level. Aperio's scanners sometimes leave out a tile of a reduced level only.
    fn redraw(&self, level: usize, place: Place) -> Result<RgbImage> {
        let layout = self.rasters[level].layout();
        let step = self.levels[level].downsample;
        let origin = [f64::from(place.0 * layout.chunk.0) * step[0], f64::from(place.1 * layout.chunk.1) * step[1]];
        let grid = Grid { origin, step, size: layout.size_at(place).into() };
        let has_pixels = |finer: usize| {
            let downsample = self.levels[finer].downsample;
            let start = [0, 1].map(|axis| (origin[axis] / downsample[axis]) as i64);
            let end = [0, 1].map(|axis| (origin[axis] + f64::from(grid.size[axis]) * step[axis]) / downsample[axis]);
            let mut places = self.places(finer, start, end.map(|end| end.ceil() as i64));
            places.any(|place| self.has_pixels(finer, place))
        };
        // A slide may leave out all its bare glass, which must not be resampled at every level.
        if !(0..level).rev().any(has_pixels) {
            return Ok(RgbImage::default());
        }
        resample::read_level(self, level - 1, self.levels[level - 1].downsample, grid)
    }
}

impl Reader for TiffReader {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let layout = self.rasters[level].layout();
        let end = [excerpt.left + i64::from(excerpt.width), excerpt.top + i64::from(excerpt.height)];
        let places: Vec<Place> = self.places(level, [excerpt.left, excerpt.top], end).collect();
        for group in places.chunks(GROUP) {
            let decoded = group.par_iter().map(|&place| self.chunk(level, place)).collect::<Result<Vec<_>>>()?;
            for (&place, pixels) in group.iter().zip(decoded).filter(|(_, pixels)| !pixels.is_empty()) {
                let corner = (i64::from(place.0 * layout.chunk.0), i64::from(place.1 * layout.chunk.1));
                excerpt.copy(&pixels, pixels.width() as usize, corner, layout.size_at(place));
            }
        }
        Ok(())
    }
}

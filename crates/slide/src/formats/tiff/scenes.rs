//! Sorts a file's series into scenes, their levels, and what is left out.
//!
//! A scene taken for something else would go uncounted, and a level taken for a scene would be counted twice.

use std::{cmp::Reverse, sync::Arc};

use anyhow::{Result, bail, ensure};

use super::{
    cache::TileCache,
    file::{Page, TiffFile},
    metadata,
    raster::Raster,
    reader::TiffReader,
    series::{Role, Series},
};
use crate::{
    resample::{self, Grid},
    units::Scale,
};

/// Scales that differ by no more than this share are the same scale, rounded differently.
const SAME_SCALE: f64 = 0.005;
/// Labels and macro images are no larger than this on a side.
const MAX_LABEL_SIDE: u32 = 4096;
/// An image is an overview if its pixels are at least this many microns, and this many times those of the finest.
const OVERVIEW_MPP: f64 = 2.;
const OVERVIEW_FACTOR: f64 = 4.;
/// A page that is reduced further than this from the level before it is a thumbnail, not a level.
const MAX_LEVEL_STEP: u32 = 128;
const SPLIT: &str = "save each scene as a file of its own, for example with bfconvert -series";

pub(super) struct TiffScene<'a> {
    /// The series' place in the file.
    order: usize,
    pub series: Series<'a>,
    /// Finest first. There are none if the image can only be decoded whole.
    pub rasters: Vec<Arc<Raster>>,
}

pub(super) struct Sorter<'a> {
    pub file: TiffFile,
    pub pages: &'a [Page],
    pub cache: Arc<TileCache>,
}

impl<'a> Sorter<'a> {
    /// The scenes in the file's order, and the number of small unnamed images that were left out.
    pub fn sort(&mut self, series: Vec<Series<'a>>) -> Result<(Vec<TiffScene<'a>>, usize)> {
        let mut series: Vec<_> = series.into_iter().enumerate().collect();
        series.sort_by_key(|(_, series)| Reverse(series.page().pixels()));
        let finest = series.iter().filter_map(|(_, series)| scale(series)).map(Scale::mpp).fold(f64::NAN, f64::min);
        let is_overview = |series: &Series| {
            series
                .scale
                .is_some_and(|(scale, _)| scale.mpp() >= OVERVIEW_MPP && scale.mpp() >= OVERVIEW_FACTOR * finest)
        };

        let mut scenes: Vec<TiffScene> = Vec::new();
        let mut left_out = 0;
        for (order, series) in series {
            if self.attach(&series, &mut scenes)? {
                continue;
            }
            let is_scene = match scenes.first() {
                Some(_) if series.role == Role::Derived => false,
                _ if is_overview(&series) => false,
                Some(largest) if series.role == Role::Unknown && is_stored_as_derived(&series, &largest.series) => {
                    false
                }
                Some(largest) if may_be_label(&series, &largest.series) => {
                    left_out += 1;
                    false
                }
                _ => true,
            };
            if is_scene {
                let rasters = self.own_levels(&series)?;
                scenes.push(TiffScene { order, series, rasters });
            }
        }
        ensure!(!scenes.is_empty(), "the file holds only a label or macro image");
        scenes.sort_by_key(|scene| scene.order);
        ensure_one_scale(&scenes)?;
        ensure!(
            scenes.len() == 1 || scenes.iter().all(|scene| !scene.rasters.is_empty()),
            "it has several scenes in a rare kind of TIFF: save it as 8-bit RGB, or {SPLIT}"
        );
        Ok((scenes, left_out))
    }

    fn open(&mut self, pages: &[&Page]) -> Result<Option<Arc<Raster>>> {
        Ok(Raster::open(&mut self.file, pages, &self.pages[0])?.map(Arc::new))
    }

    /// A series' full resolution, and the levels in its sub-directories.
    fn own_levels(&mut self, series: &Series) -> Result<Vec<Arc<Raster>>> {
        let Some(full) = self.open(&series.pages)? else { return Ok(Vec::new()) };
        let all = self.pages;
        let children = |parent: &Page| {
            let offset = parent.offset;
            all.iter().filter(move |page| page.parent == Some(offset) && !metadata::is_label(page))
        };
        let mut reduced: Vec<&Page> = children(series.page()).filter(|page| is_reduced(page, series.page())).collect();
        reduced.sort_by_key(|page| Reverse(page.pixels()));
        reduced.dedup_by_key(|page| page.size);

        let mut rasters = vec![full];
        for level in reduced {
            let planes = series.pages.iter().map(|plane| children(plane).find(|page| page.size == level.size));
            if let Some(pages) = planes.collect::<Option<Vec<_>>>()
                && is_next_level(level, &rasters[rasters.len() - 1])
            {
                rasters.extend(self.open(&pages)?);
            }
        }
        Ok(rasters)
    }

    /// Adds the series to the scene of which it is a further plane or a reduced copy, if there is one.
    fn attach(&mut self, series: &Series, scenes: &mut [TiffScene]) -> Result<bool> {
        let page = series.page();
        let is_same_size = |scene: &&mut TiffScene| scene.series.page().size == page.size;
        if let Some(scene) = scenes.iter_mut().rfind(is_same_size)
            && self.is_plane_of(series, scene)?
        {
            scene.series.planes += 1;
            return Ok(true);
        }
        let is_alone = scenes.len() == 1;
        for scene in scenes {
            let full = scene.series.page();
            // Thumbnails and labels are in strips, and one of them may have the slide's shape by chance.
            let is_thumbnail =
                !page.is_tiled && (series.role == Role::Derived || series.role == Role::Unknown && full.is_tiled);
            if is_thumbnail || !is_reduced(page, full) || series.pages.len() != scene.series.pages.len() {
                continue;
            }
            let finer = scene.rasters.iter().rposition(|finer| finer.layout().size.0 > page.size.0);
            let finer = finer.filter(|&level| is_next_level(page, &scene.rasters[level]));
            let (Some(finer), Some(raster)) = (finer, self.open(&series.pages)?) else {
                // These pixels cannot be compared, so the shape has to decide.
                return Ok(true);
            };
            let is_plain_pyramid = series.role != Role::Image && page.is_tiled && full.is_tiled && is_alone;
            if is_plain_pyramid || self.look_alike(&scene.rasters[finer], &raster)? {
                if finer + 1 == scene.rasters.len() {
                    scene.rasters.push(raster);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a series of a scene's size is another of its focal planes.
    fn is_plane_of(&mut self, series: &Series, scene: &TiffScene) -> Result<bool> {
        if series.role != Role::Image {
            return Ok(series.page().is_tiled == scene.series.page().is_tiled);
        }
        // OME lists planes as such, but a stack that tifffile wrote a page at a time looks like separate images.
        if !metadata::starts_a_series(series.page()) {
            return Ok(false);
        }
        match (scene.rasters.first(), self.open(&series.pages)?) {
            (Some(first), Some(other)) => self.look_alike(first, &other),
            _ => Ok(true),
        }
    }

    /// Whether two rasters show the same thing, judged where the coarser one has the most detail.
    fn look_alike(&self, finer: &Arc<Raster>, coarser: &Arc<Raster>) -> Result<bool> {
        /// The greatest side of the compared window, in pixels of the coarser raster and of the finer one.
        const WINDOW: [f64; 2] = [128., 2048.];
        /// The window is reduced by this factor, so that the writer's choice of filter does not matter.
        const BLUR: u32 = 4;
        let Some(&(column, row)) = coarser.busiest(1).first() else { return Ok(true) };
        let reader = TiffReader::new(vec![finer.clone(), coarser.clone()], self.cache.clone());
        let downsample = reader.levels[1].downsample;
        let layout = coarser.layout();
        let sides = [layout.size.0, layout.size.1];
        let window = sides.map(|side| side.min(WINDOW[0].min(WINDOW[1] / downsample[0]) as u32));
        let centre = [(column, layout.chunk.0), (row, layout.chunk.1)].map(|(index, side)| index * side + side / 2);
        let start = [0, 1].map(|axis| centre[axis].saturating_sub(window[axis] / 2).min(sides[axis] - window[axis]));
        let grid = Grid {
            origin: [0, 1].map(|axis| f64::from(start[axis]) * downsample[axis]),
            step: downsample.map(|factor| factor * f64::from(BLUR)),
            size: window.map(|side| side.div_ceil(BLUR)),
        };
        let fine = resample::read_level(&reader, 0, [1.; 2], grid)?;
        let coarse = resample::read_level(&reader, 1, downsample, grid)?;

        // Unrelated tissue differs by about 1.4 times its own contrast, and a reduced copy by much less.
        let pixels = coarse.as_chunks::<3>().0;
        let mean =
            [0, 1, 2].map(|at| pixels.iter().map(|pixel| f64::from(pixel[at])).sum::<f64>() / pixels.len() as f64);
        let contrast: f64 =
            coarse.iter().zip(mean.iter().cycle()).map(|(&own, mean)| (f64::from(own) - mean).abs()).sum();
        let difference: f64 = coarse.iter().zip(fine.iter()).map(|(own, other)| f64::from(own.abs_diff(*other))).sum();
        Ok(difference <= 0.6 * contrast + 2. * coarse.len() as f64)
    }
}

/// The series' scale, if it could be a microscope's.
fn scale(series: &Series) -> Option<Scale> {
    series.scale.map(|(scale, _)| scale).filter(|scale| scale.is_plausible())
}

/// Whether `page` has the shape that a reduced level of `full` would have.
fn is_reduced(page: &Page, full: &Page) -> bool {
    let [width, height] = [page.size.0, page.size.1].map(f64::from);
    let factor = f64::from(full.size.0) / width;
    factor >= 1.4 && (f64::from(full.size.1) / factor - height).abs() <= 2. + height / width
}

fn is_next_level(page: &Page, finer: &Raster) -> bool {
    finer.layout().size.0 / MAX_LEVEL_STEP <= page.size.0
}

/// Scanners keep labels and thumbnails in strips beside a tiled slide, and some pad each level to whole tiles.
fn is_stored_as_derived(series: &Series, largest: &Series) -> bool {
    let [page, full] = [series.page(), largest.page()];
    let is_padded = |own: u32, full: u32, tile: u32, halvings: u32| {
        own.is_multiple_of(tile) && own.abs_diff(full >> halvings) <= tile
    };
    let is_padded_level = (1..20).any(|halvings| {
        is_padded(page.size.0, full.size.0, page.chunk.0, halvings)
            && is_padded(page.size.1, full.size.1, page.chunk.1, halvings)
    });
    full.is_tiled && (!page.is_tiled || is_padded_level)
}

/// Whether a series that is not named as a label or macro image is probably one all the same.
fn may_be_label(series: &Series, largest: &Series) -> bool {
    let [page, full] = [series.page(), largest.page()];
    let is_smaller =
        |times: u64| page.size.0.max(page.size.1) <= MAX_LABEL_SIDE && page.pixels() * times <= full.pixels();
    let lacks_scale = scale(series).is_none() && (scale(largest).is_some() || full.is_tiled && !page.is_tiled);
    // Writers copy the resolution tags to every page, so those prove nothing about a page that is not listed.
    lacks_scale && is_smaller(4) || series.role == Role::Unknown && is_smaller(16)
}

fn ensure_one_scale(scenes: &[TiffScene]) -> Result<()> {
    let first = scale(&scenes[0].series);
    for scene in scenes {
        match (first, scale(&scene.series)) {
            (None, None) => {}
            (Some(first), Some(other)) => ensure!(
                (other.x / first.x - 1.).abs().max((other.y / first.y - 1.).abs()) <= SAME_SCALE,
                "its scenes have different scales ({:.4} and {:.4} µm/px): {SPLIT}",
                first.mpp(),
                other.mpp()
            ),
            _ => bail!("only some of its scenes state a scale: {SPLIT}"),
        }
    }
    Ok(())
}

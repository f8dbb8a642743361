//! Lays a file's scenes side by side, with glass between them, so that the file is one slide.

use anyhow::{Context, Result};

use crate::{
    resample::{self, Grid},
    source::{Excerpt, Level, Reader, Scene, Source},
};

/// The least glass between scenes, in pixels, so that a model never sees two at once around a cell.
const GAP: u64 = 512;
/// Scenes start at multiples of this, so that the pixels of their reduced levels line up with the slide's.
const ALIGNMENT: u64 = 256;
/// A scene that would end further right than this starts a new row.
const ROW_WIDTH: u64 = 1 << 18;

struct Mosaic {
    scenes: Vec<(Scene, Source)>,
    levels: Vec<Level>,
}

/// `sources` is not empty, and all of them have the scale of the first, which stays at (0, 0).
pub(super) fn join(mut sources: Vec<Source>) -> Result<Source> {
    if sources.len() == 1 {
        return Ok(sources.remove(0));
    }
    let (scenes, (width, height)) = arrange(&sources).context("its scenes are too large to lie side by side")?;
    let deepest = sources.iter().max_by_key(|source| source.levels.len()).expect("there are scenes");
    let reduced = |&Level { downsample, .. }: &Level| Level {
        width: (f64::from(width) / downsample[0]).ceil() as u32,
        height: (f64::from(height) / downsample[1]).ceil() as u32,
        downsample,
    };
    let levels: Vec<Level> = deepest.levels.iter().map(reduced).collect();
    let format = sources[0].format.clone();
    let scale = sources[0].scale;
    let mosaic = Mosaic { scenes: scenes.iter().copied().zip(sources).collect(), levels: levels.clone() };
    Ok(Source { scenes, ..Source::new(&format, levels, scale, mosaic) })
}

/// Each scene's place, and the size of the whole.
fn arrange(sources: &[Source]) -> Option<(Vec<Scene>, (u32, u32))> {
    let after = |end: u64| (end + GAP).next_multiple_of(ALIGNMENT);
    let mut scenes = Vec::new();
    let mut next = (0, 0);
    let mut whole = (0, 0);
    for (width, height) in sources.iter().map(Source::size) {
        if next.0 > 0 && next.0 + u64::from(width) > ROW_WIDTH {
            next = (0, after(whole.1));
        }
        scenes.push(Scene { x: next.0.try_into().ok()?, y: next.1.try_into().ok()?, width, height });
        let right = next.0 + u64::from(width);
        whole = (whole.0.max(right), whole.1.max(next.1 + u64::from(height)));
        next.0 = after(right);
    }
    Some((scenes, (whole.0.try_into().ok()?, whole.1.try_into().ok()?)))
}

impl Reader for Mosaic {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        let step = self.levels[level].downsample;
        let span = |start: u32, length: u32, step: f64| {
            let first = (f64::from(start) / step).floor();
            (first as i64, ((f64::from(start + length) / step).ceil() - first) as u32)
        };
        for (scene, source) in &self.scenes {
            let (left, width) = span(scene.x, scene.width, step[0]);
            let (top, height) = span(scene.y, scene.height, step[1]);
            let Some((corner, size)) = excerpt.overlap((left, top), (width, height)) else { continue };
            let origin =
                [corner.0 as f64 * step[0] - f64::from(scene.x), corner.1 as f64 * step[1] - f64::from(scene.y)];
            let pixels = resample::read(source, Grid { origin, step, size: size.into() }, resample::FOR_DISPLAY)?;
            excerpt.copy(&pixels, size.0 as usize, corner, size);
        }
        Ok(())
    }
}

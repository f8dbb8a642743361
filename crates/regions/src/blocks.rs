//! Maps an image far larger than the training images, block by block, skipping glass.

use std::{ops::Range, sync::Mutex};

use anyhow::Result;
use whyslide_fade::Direction;
use whyslide_job::bounded_map;
use whyslide_slide::{RgbImage, Slide, Tissue, View};

use crate::{Header, RegionMap};

/// The side of a block in patches, for methods whose scores do not depend on the size of the block.
const BLOCK: usize = 24;
/// A large map keeps the shape functions of this many of its highest-scoring patches.
const STRONGEST_SHAPES: usize = 10;
/// It also keeps those of an even sample of about this many patches.
const SAMPLED_SHAPES: usize = 2000;

/// Cuts a length into spans of `size`. A remainder shorter than a patch is added to the last span.
fn spans(length: usize, size: usize, patch: usize) -> Vec<Range<usize>> {
    (0..=length - patch)
        .step_by(size)
        .map(|start| start..if start + size + patch > length { length } else { start + size })
        .collect()
}

/// Maps `view` of the slide, by calling `map_block` on each block that holds tissue.
pub(crate) fn map(
    header: &Header,
    map_block: impl Fn(&RgbImage) -> RegionMap + Sync,
    slide: &Slide,
    view: View,
    advance: &(dyn Fn(f64) + Sync),
) -> Result<RegionMap> {
    let recipe = header.recipe;
    let largest = header.largest;
    let tissue = Tissue::of(slide)?;
    // If a patch's score depends on the whole image, blocks get the size of the largest training image.
    let patch = recipe.sweep.patch;
    let is_local = recipe.sweep.direction == Direction::In && !recipe.rule.per_image;
    let [across, down] = [(view.width, largest.0), (view.height, largest.1)].map(|(length, largest)| {
        spans(length as usize, patch * if is_local { BLOCK } else { (largest as usize / patch).max(1) }, patch)
    });
    let part = |columns: &Range<usize>, rows: &Range<usize>| {
        slide.part(view, (columns.start as u32, rows.start as u32), (columns.len() as u32, rows.len() as u32))
    };
    let mut blocks: Vec<_> = down.iter().flat_map(|rows| across.iter().map(move |columns| (columns, rows))).collect();
    blocks.retain(|(columns, rows)| tissue.extent_within(slide.corners(part(columns, rows))).is_some());

    let [columns, rows] = [view.width, view.height].map(|length| (length as usize).div_ceil(patch));
    let whole = Mutex::new((RegionMap::blank(columns, rows), Vec::new()));
    // The stride is odd, so that the sample does not line up with the columns.
    let stride = (blocks.len() * across[0].len() * down[0].len() / (patch * patch * SAMPLED_SHAPES)) | 1;
    bounded_map(&blocks, |&(across, down)| {
        let block = map_block(&slide.read(part(across, down))?);
        // This comes before the lock is taken, because stopping the job unwinds from here and would poison the lock.
        advance(1. / blocks.len() as f64);
        let (whole, strongest) = &mut *whole.lock().expect("no holder panics");
        for (index, &score) in block.scores.iter().enumerate() {
            let (x, y) = (across.start + index % block.columns * patch, down.start + index / block.columns * patch);
            let centre = part(
                &((x + across.end.min(x + patch)) / 2..across.end),
                &((y + down.end.min(y + patch)) / 2..down.end),
            )
            .origin;
            let place = y / patch * columns + x / patch;
            let is_tissue = tissue.covers(centre);
            whole.scores[place] = score;
            whole.counted[place] = is_tissue;
            whole.marked[place] = is_tissue && block.marked[index];
            whole.eligible[place] = is_tissue && block.eligible[index];
            if let Some(shape) = block.shapes.get(&index).filter(|_| is_tissue) {
                if place.is_multiple_of(stride) {
                    whole.shapes.insert(place, shape.clone());
                }
                strongest.push((score, place, shape.clone()));
            }
        }
        strongest.sort_by(|a: &(f32, usize, Vec<f32>), b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        strongest.truncate(STRONGEST_SHAPES);
        Ok(())
    })?;
    let (mut whole, strongest) = whole.into_inner().expect("no holder panics");
    whole.shapes.extend(strongest.into_iter().map(|(_, place, shape)| (place, shape)));
    Ok(whole)
}

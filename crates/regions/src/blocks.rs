//! Maps an image far larger than the training images, block by block, skipping glass.

use std::{ops::Range, sync::Mutex};

use anyhow::Result;
use whyslide_fade::Direction;
use whyslide_job::bounded_map;
use whyslide_slide::{Slide, Tissue, View};

use crate::{Mapper, RegionMap};

/// The side of a block in patches, where that has no effect on the scores.
const BLOCK: usize = 24;
/// Shape functions kept: the strongest, and an even sample of the rest.
const STRONGEST_SHAPES: usize = 10;
const SAMPLED_SHAPES: usize = 2000;

/// Cuts a length into spans of `size`. The last takes in a remainder shorter than a patch.
fn spans(length: usize, size: usize, patch: usize) -> Vec<Range<usize>> {
    (0..=length - patch)
        .step_by(size)
        .map(|start| start..if start + size + patch > length { length } else { start + size })
        .collect()
}

pub(crate) fn map(mapper: &Mapper, slide: &Slide, view: View, advance: &(dyn Fn(f64) + Sync)) -> Result<RegionMap> {
    let (recipe, known, tissue) = (mapper.header.recipe, mapper.header.largest, Tissue::of(slide)?);
    // A sweep that depends on the whole image gets blocks like the images that the model knows.
    let (patch, is_local) = (recipe.sweep.patch, recipe.sweep.direction == Direction::In && !recipe.rule.per_image);
    let [across, down] = [(view.width, known.0), (view.height, known.1)].map(|(length, known)| {
        spans(length as usize, patch * if is_local { BLOCK } else { (known as usize / patch).max(1) }, patch)
    });
    let part = |columns: &Range<usize>, rows: &Range<usize>| {
        slide.part(view, (columns.start as u32, rows.start as u32), (columns.len() as u32, rows.len() as u32))
    };
    let mut blocks: Vec<_> = down.iter().flat_map(|rows| across.iter().map(move |columns| (columns, rows))).collect();
    blocks.retain(|(columns, rows)| tissue.extent_within(slide.corners(part(columns, rows))).is_some());

    let [columns, rows] = [view.width, view.height].map(|length| (length as usize).div_ceil(patch));
    let whole = Mutex::new((RegionMap::blank(columns, rows), Vec::new()));
    // Odd, so that the sample does not line up with the columns.
    let stride = (blocks.len() * across[0].len() * down[0].len() / (patch * patch * SAMPLED_SHAPES)) | 1;
    bounded_map(&blocks, |&(across, down)| {
        let block = mapper.map_bag(&slide.read(part(across, down))?);
        // Before the lock is taken, since this may unwind to stop the job.
        advance(1. / blocks.len() as f64);
        let (whole, strongest) = &mut *whole.lock().expect("no holder panics");
        for (index, &score) in block.scores.iter().enumerate() {
            let (x, y) = (across.start + index % block.columns * patch, down.start + index / block.columns * patch);
            let centre = part(
                &((x + across.end.min(x + patch)) / 2..across.end),
                &((y + down.end.min(y + patch)) / 2..down.end),
            )
            .origin;
            let (place, is_tissue) = (y / patch * columns + x / patch, tissue.covers(centre));
            (whole.scores[place], whole.counted[place]) = (score, is_tissue);
            (whole.marked[place], whole.eligible[place]) =
                (is_tissue && block.marked[index], is_tissue && block.eligible[index]);
            if let Some(shape) = block.shapes.get(&index).filter(|_| is_tissue) {
                whole.shapes.extend((place % stride == 0).then(|| (place, shape.clone())));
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

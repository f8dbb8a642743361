//! Both methods, run for real on painted images.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::{BagOptions, PAINTED_MPP, paint_partly, read_bags};
use whyslide_slide::{GivenScale, encode_png};
use whyslide_store::write_whole;

use crate::{
    Progress,
    mitosis::{Engine, Inputs, Run, detect, starter_model},
    regions::{self, Mapper, Recipe},
};

const SCALE: GivenScale = GivenScale { mpp: Some(PAINTED_MPP), overrides: false };
const SIZE: (u32, u32) = (1920, 1280);
const BAGS: u64 = 16;
const BAG_SIDE: u32 = 264;

/// The pages that the demo wrote.
pub struct Demo {
    pub mitoses: PathBuf,
    pub regions: PathBuf,
}

pub fn demo(results: &Path, seed: u64, progress: &dyn Progress) -> Result<Demo> {
    let image = [results.join("painted.png")];
    let is_tumour = |x: f32, y: f32| ((x - 760.) / 900.).hypot((y - 560.) / 660.) < 1. + 0.12 * (y / 110.).sin();
    write_whole(&image[0], encode_png(&paint_partly(SIZE.0, SIZE.1, seed, is_tumour).pixels)?)?;

    let mapper = Mapper::new(&learn_regions(&results.join("painted-bags"), seed, progress)?);
    let regions = regions::map(&image, SCALE, &mapper, results, true, progress)?.remove(0);
    let engine = Engine { painted: true, ..Engine::new(&starter_model()?) };
    let mitoses = detect(
        Inputs { images: &image, scale: SCALE, limit: None },
        &engine,
        &Run { results, library: None, refit: true, seed, progress },
    )?
    .remove(0);
    mitoses.result.and(regions.result)?;
    Ok(Demo { mitoses: mitoses.folder.report(), regions: regions.folder.report() })
}

/// Learns from small painted images, of which the positive ones are only partly tumour.
fn learn_regions(folder: &Path, seed: u64, progress: &dyn Progress) -> Result<regions::Model> {
    (0..BAGS).into_par_iter().try_for_each(|index| {
        let (class, reach) = if index % 2 == 0 { ("tumour", 200.) } else { ("normal", 0.) };
        let painting = paint_partly(BAG_SIDE, BAG_SIDE, seed.wrapping_add(1 + index), |x, _| x < reach);
        write_whole(&folder.join(format!("{class}/{index}.png")), encode_png(&painting.pixels)?)
    })?;
    let dataset = read_bags(folder, BagOptions { scale: SCALE, ..BagOptions::default() })?;
    let sweep = whyslide_fade::Sweep { patch: 64, ..Recipe::SPOTLIGHT.sweep };
    let recipe = Recipe { sweep, epochs: Some(12), bags_per_step: 6, seed, ..Recipe::SPOTLIGHT };
    regions::train(&regions::training_bags(&dataset), &dataset.classes, recipe, progress)
}

//! Both methods, run for real on painted images.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::{BagOptions, PAINTED_MPP, paint_partly, read_bags};
use whyslide_job::Progress;
use whyslide_results::Job;
use whyslide_slide::{GivenScale, encode_png};
use whyslide_store::write_whole;

use crate::{
    input::Input,
    mitosis::{Counter, CounterOptions},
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

/// Paints an image, maps it and counts in it.
pub fn demo(results: &Path, seed: u64, progress: &dyn Progress) -> Result<Demo> {
    let inputs = [Input { painted: true, ..Input::new(results.join("painted.png"), SCALE) }];
    let is_tumour = |x: f32, y: f32| ((x - 760.) / 900.).hypot((y - 560.) / 660.) < 1. + 0.12 * (y / 110.).sin();
    write_whole(&inputs[0].path, encode_png(&paint_partly(SIZE.0, SIZE.1, seed, is_tumour).pixels)?)?;

    let mapper = Mapper::new(&learn_regions(&results.join("painted-bags"), seed, progress)?);
    let regions = regions::map(&inputs, &mapper, results, progress)?.remove(0);
    let counter = Counter::new(CounterOptions { seed, ..CounterOptions::default() })?;
    let mitoses = counter.count_inputs(&inputs, results, progress)?.remove(0);
    mitoses.result.and(regions.result)?;
    Ok(Demo { mitoses: mitoses.folder.report(Job::Mitoses), regions: regions.folder.report(Job::Regions) })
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

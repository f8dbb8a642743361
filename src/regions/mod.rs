//! Learns from one label per image, and maps the patches that carry it.
//!
//! ```
//! use whyslide::{Image, Lesson, ScratchDataset, Truth, dataset::paint_partly, regions};
//!
//! let painted = |seed, is_tumour| Image::from_pixels(paint_partly(96, 96, seed, |_, _| is_tumour).pixels, Some(0.25));
//! let mut lessons = Vec::new();
//! for (seed, class) in (0..8).zip(["tumour", "normal"].into_iter().cycle()) {
//!     let truth = Truth::Label { class: class.into(), mask: None };
//!     lessons.push(Lesson { image: painted(seed, class == "tumour")?, truth, case: None, split: None });
//! }
//! let recipe = regions::Recipe { epochs: Some(8), ..regions::Recipe::SPOTLIGHT };
//! let model = regions::train_on(&ScratchDataset::of(&lessons)?.path(), Default::default(), recipe, &())?;
//!
//! let map = regions::Map::of(&painted(99, true)?, regions::Mapper::new(&model).into(), &())?;
//! assert_eq!((map.verdict(), map.patches.scores.len()), (Some("tumour"), 9));
//! # anyhow::Ok(())
//! ```

mod evaluate;
mod map;
mod options;
mod tally;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub use evaluate::{Evaluator, Subject, cross_validate, evaluate};
pub use map::Map;
pub use options::{Preset, RuleChoice, Training};
use whyslide_dataset::{Bag, BagOptions, Bags, Split, read_bags};
pub use whyslide_regions::{Mapper, Method, Model, Network, Recipe, RegionMap, Rule};
use whyslide_review::{ImageFolder, Job, RegionRecord, merge, publish_regions};
use whyslide_slide::{GivenScale, Pyramid};

use crate::{
    Outcome, Progress,
    batch::{Advance, Task, file_name, run_each},
    mitosis::starter_model,
};

const UNSCALED: &str = "The training images state no scale, so the model takes every image pixel for pixel, and suits \
    only those of the same magnification. To map others, train with --mpp.";

/// The images of the `train` split, or all of them where there are no splits.
pub fn training_bags(dataset: &Bags) -> Vec<&Bag> {
    dataset.bags.iter().filter(|bag| bag.split.is_none_or(|split| split == Split::Train)).collect()
}

/// The default network starts from the starter model's finder, which knows H&E and needs no download.
pub fn train(bags: &[&Bag], classes: &[String; 2], recipe: Recipe, progress: &dyn Progress) -> Result<Model> {
    let (positive, cases) = (
        bags.iter().filter(|bag| bag.positive).count(),
        bags.iter().map(|bag| &bag.case).collect::<HashSet<_>>().len(),
    );
    progress.note(&format!(
        "Training on {positive} {} and {} {} images, of {cases} cases",
        classes[1],
        bags.len() - positive,
        classes[0]
    ));
    let starter = starter_model()?.into_two_stage().expect("the starter model is the default detector");
    let model = whyslide_regions::train(bags, classes, recipe, &starter.finder, progress)?;
    if model.header.pixel.is_none() {
        progress.note(UNSCALED);
    }
    Ok(model)
}

/// Trains on a dataset's [`training_bags`].
pub fn train_on(dataset: &Path, options: BagOptions, recipe: Recipe, progress: &dyn Progress) -> Result<Model> {
    let dataset = read_bags(dataset, options)?;
    train(&training_bags(&dataset), &dataset.classes, recipe, progress)
}

struct Mapping<'a> {
    mapper: &'a Mapper,
    scale: GivenScale,
    painted: bool,
}

impl Task for Mapping<'_> {
    type Done = RegionRecord;
    const JOB: Job = Job::Regions;

    fn settings(&self, _: &Path) -> Result<String> {
        Ok(format!("{:?}", (&self.mapper.hash, self.mapper.header.recipe, self.scale, self.painted)))
    }

    fn run(&self, image: &Path, folder: &ImageFolder, advance: Advance) -> Result<RegionRecord> {
        let slide = self.mapper.slide_of(&Pyramid::open(image, self.scale)?)?;
        publish_regions(
            folder,
            &file_name(image),
            self.painted,
            &slide,
            self.mapper,
            &self.mapper.map(&slide, advance)?,
        )
    }

    fn recall(&self, folder: &ImageFolder) -> Result<RegionRecord> {
        folder.results()?.context("it has no results")
    }
}

/// Maps each image file. `painted` makes the reports say that their images are.
pub fn map(
    images: &[PathBuf],
    scale: GivenScale,
    mapper: &Mapper,
    results: &Path,
    painted: bool,
    progress: &dyn Progress,
) -> Result<Vec<Outcome<RegionRecord>>> {
    if mapper.header.pixel.is_none() {
        progress.note(UNSCALED);
    }
    let outcomes = run_each(&Mapping { mapper, scale, painted }, images, results, progress)?;
    merge(results)?;
    Ok(outcomes)
}

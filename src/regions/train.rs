//! Training a region model.

use std::{collections::HashSet, path::Path};

use anyhow::Result;
use whyslide_dataset::{Bag, BagOptions, Bags, Split, read_bags};
use whyslide_job::Progress;
use whyslide_regions::{Model, Recipe};

use crate::mitosis::starter_model;

pub(super) const UNSCALED: &str = "The training images state no scale, so the model takes every image pixel for \
    pixel, and suits only those of the same magnification. To map others, give the scale (mpp) in training.";

/// The images of the `train` split, or all of them where there are no splits.
pub fn training_bags(dataset: &Bags) -> Vec<&Bag> {
    dataset.bags.iter().filter(|bag| bag.split.is_none_or(|split| split == Split::Train)).collect()
}

/// The default network starts from the starter model's finder, which knows H&E and needs no download.
pub fn train(bags: &[&Bag], classes: &[String; 2], recipe: Recipe, progress: &dyn Progress) -> Result<Model> {
    let positive = bags.iter().filter(|bag| bag.positive).count();
    let cases = bags.iter().map(|bag| &bag.case).collect::<HashSet<_>>().len();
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

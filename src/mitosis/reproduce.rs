//! The prototype paper's Table 1, from a folder of MIDOG++.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Result, ensure};
use serde::Serialize;
use whyslide_dataset::{Fold, MarkedImage, MidogPlusPlus, folds_of};
use whyslide_job::Progress;
use whyslide_mitosis::{
    Detector, Model,
    train::{Recipe, TrainingSet},
};
use whyslide_predictions::scoring::Counts;
use whyslide_prototypes::Estimate;
use whyslide_store::write_whole;

use super::training::train_resumably;

const FOLDS: usize = 5;

/// A mean over the folds' models, and their standard deviation.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TumourScore {
    pub tumour: String,
    pub images: usize,
    /// `None` where some fold's model has nothing to divide by.
    pub precision: Option<Spread>,
    pub recall: Option<Spread>,
    pub f1: Option<Spread>,
    pub folds: Vec<Counts>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableOne {
    /// If so, the scores say nothing of the method.
    pub rehearsal: bool,
    pub test_images: usize,
    pub training_images: usize,
    /// Outside the test set, without a mitosis.
    pub left_out: usize,
    pub epochs: usize,
    /// Of each fold's model.
    pub thresholds: Vec<f32>,
    pub tumours: Vec<TumourScore>,
}

fn by_tumour<'a>(
    data: &'a MidogPlusPlus,
    images: impl IntoIterator<Item = &'a MarkedImage>,
    most: usize,
) -> BTreeMap<&'a str, Vec<&'a MarkedImage>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    images.into_iter().for_each(|image| groups.entry(data.tumour_of(image)).or_default().push(image));
    groups.values_mut().for_each(|group| group.truncate(most));
    groups
}

/// Trains a model for each of five folds into `folder`, and scores each on the test images. Run again, it resumes.
/// A `rehearsal` goes through every step with a few tiles and images.
pub fn reproduce(
    data: &MidogPlusPlus,
    start: &Model,
    recipe: Recipe,
    rehearsal: bool,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<TableOne> {
    ensure!(
        start.is_faster_rcnn() && start.seen.is_empty(),
        "the paper starts from a ResNet-50 that has seen no mitoses"
    );
    let recipe = if rehearsal { Recipe { epochs: 1, most_tiles: 1, ..recipe } } else { recipe };
    let Recipe { epochs, most_tiles, learning_rate, seed, .. } = recipe;
    // The text is that of 0.3.0, whose unfinished runs go on.
    let plan = format!(
        "{} Recipe {{ finder_steps: 0, classifier_steps: 0, epochs: {epochs}, most_tiles: {most_tiles}, \
         learning_rate: {learning_rate}, seed: {seed} }}\n",
        start.hash()
    );
    let plan_file = folder.join("plan.txt");
    ensure!(
        fs::read_to_string(&plan_file).map_or(!folder.join("fold-1.safetensors").exists(), |earlier| earlier == plan),
        "{} holds a run with other settings: name another folder",
        folder.display()
    );
    write_whole(&plan_file, plan)?;
    let (test_images, training_images, left_out) = (data.test.len(), data.learnable.len(), data.left_out);
    progress.note(&format!(
        "{test_images} test images; of the other {}, {left_out} without a mitosis are left out",
        training_images + left_out
    ));

    let test = by_tumour(data, &data.test, if rehearsal { 1 } else { usize::MAX });
    let mut counts = BTreeMap::<_, Vec<Counts>>::new();
    let mut thresholds = Vec::new();
    for (fold, Fold { mut train, validation: mut val }) in
        (1..).zip(folds_of(&data.learnable.iter().collect::<Vec<_>>(), FOLDS, recipe.seed)?)
    {
        progress.note(&format!("Fold {fold} of {FOLDS}: {} training and {} val images", train.len(), val.len()));
        if rehearsal {
            [&mut train, &mut val].into_iter().for_each(|images| images.truncate(2));
        }
        let path = folder.join(format!("fold-{fold}.safetensors"));
        let model = if path.exists() {
            Model::open(&path)?
        } else {
            train_resumably(&TrainingSet { train, val }, start.clone(), recipe, &path, progress, |_| Ok(()))?
        };
        let detector = Detector::new(&model);
        progress.begin("Scoring", test.values().map(Vec::len).sum());
        for (&tumour, images) in &test {
            let matchings =
                images.iter().map(|image| detector.matching_by_overlap(image).inspect(|_| progress.advance(1)));
            let each = matchings.map(|matching| Ok(matching?.counts(model.settings.threshold)));
            counts.entry(tumour).or_default().push(each.sum::<Result<_>>()?);
        }
        thresholds.push(model.settings.threshold);
    }
    let score = |(tumour, folds): (&str, Vec<Counts>)| {
        let spread = |measure: fn(&Counts) -> Option<f64>| {
            let Estimate { mean, error } = Estimate::of(folds.iter().map(measure))?;
            Some(Spread { mean, deviation: error? * (FOLDS as f64).sqrt() })
        };
        let [precision, recall, f1] = [Counts::precision, Counts::recall, Counts::f1].map(spread);
        TumourScore { tumour: tumour.into(), images: test[tumour].len(), precision, recall, f1, folds }
    };
    let tumours = counts.into_iter().map(score).collect();
    let table =
        TableOne { rehearsal, test_images, training_images, left_out, epochs: recipe.epochs, thresholds, tumours };
    write_whole(&folder.join("table-1.json"), serde_json::to_vec_pretty(&table)?)?;
    Ok(table)
}

//! Training and scoring the mitosis detector on datasets of marked cells.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use whyslide_dataset::{MarkOptions, MarkedImage, Split, select_split};
use whyslide_job::{Progress, Setting, SettingError};
use whyslide_report::{Evaluation, Views, write_evaluation};
use whyslide_results::Explainer;

use crate::{
    datasets::read_marked,
    mitosis::{self, Counter, Evaluator, Model, Recipe, Start},
    vectors::Preset,
};

/// The images of one or more datasets of marked cells.
pub struct Marked(Vec<MarkedImage>);

/// How to train a detector. What is left out follows from the start.
#[derive(Clone, Default, Deserialize)]
pub struct Training {
    /// The paper's is its Faster R-CNN.
    pub preset: Option<Preset>,
    /// "starter", "imagenet" or "coco" (downloads), or a model's or a ResNet's file.
    pub start: Option<String>,
    /// For Faster R-CNN.
    pub epochs: Option<usize>,
    /// The steps of the default detector's first stage.
    pub finder_steps: Option<usize>,
    /// The steps of its second stage.
    pub classifier_steps: Option<usize>,
    /// The learning rate at its peak.
    pub learning_rate: Option<f32>,
    /// The same seed gives the same model.
    pub seed: u64,
}

impl Training {
    fn load(&self, default: Start, progress: &dyn Progress) -> Result<(Model, Recipe)> {
        ensure!(
            self.learning_rate.is_none_or(|rate| rate > 0. && rate.is_finite()),
            "the learning rate must be above 0"
        );
        let is_paper = self.preset == Some(Preset::Paper);
        let default = if is_paper { Start::Coco } else { default };
        let start = self.start.as_deref().map_or(default, Start::named);
        let (model, mut recipe) = start.load(self.seed, progress)?;
        if model.is_faster_rcnn() {
            if self.finder_steps.or(self.classifier_steps).is_some() {
                bail!(SettingError::new(
                    "Faster R-CNN is trained in epochs, not steps: give their number",
                    [Setting::Epochs]
                ));
            }
        } else if is_paper {
            bail!(SettingError::new(
                "the paper preset starts from a ResNet-50 or a Faster R-CNN: name one",
                [Setting::Start]
            ));
        } else if self.epochs.is_some() {
            bail!(SettingError::new(
                "the default detector has steps, not epochs: for those, choose \"paper\"",
                [Setting::Preset]
            ));
        }
        recipe.epochs = self.epochs.unwrap_or(recipe.epochs);
        recipe.finder_steps = self.finder_steps.unwrap_or(recipe.finder_steps);
        recipe.classifier_steps = self.classifier_steps.unwrap_or(recipe.classifier_steps);
        recipe.learning_rate = self.learning_rate.unwrap_or(recipe.learning_rate);
        Ok((model, recipe))
    }
}

/// How a detector did.
pub struct Scores {
    /// Precision, recall and F1, overall and by case.
    pub evaluation: Evaluation,
    views: (Views, Explainer),
}

impl Scores {
    /// Writes the page, the plot and the results into a folder. Gives the page's path.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        write_evaluation(folder, &self.evaluation, &self.views.0, &self.views.1)
    }
}

impl Marked {
    /// Images that nobody labelled are left out, with a note.
    pub fn read(datasets: &[PathBuf], options: &MarkOptions, progress: &dyn Progress) -> Result<Self> {
        read_marked(datasets, options, progress).map(Self)
    }

    /// Writes a model to `output`, with a library beside it. Run again, it resumes.
    pub fn train(&self, training: &Training, output: &Path, progress: &dyn Progress) -> Result<Model> {
        mitosis::check_destinations(output)?;
        let (start, recipe) = training.load(Start::Starter, progress)?;
        mitosis::train(&self.0, start, recipe, output, progress)
    }

    /// Scores a model on a split, by default `test`. The page of the correct, false and missed figures takes
    /// longer, and comes only `with_views`.
    pub fn score(
        &self,
        counter: &Counter,
        split: Option<Split>,
        with_views: bool,
        progress: &dyn Progress,
    ) -> Result<Scores> {
        let (chosen, part) = select_split(&self.0, split)?;
        let mut evaluator = if with_views { Evaluator::with_views() } else { Evaluator::default() };
        evaluator.score(counter, &chosen, &self.0, progress)?;
        let views = evaluator.views(counter, progress)?;
        Ok(Scores { evaluation: evaluator.evaluation(self.subject(&part), counter.seed)?, views })
    }

    /// Scores a Faster R-CNN by the paper's rule: a hit overlaps a true box by at least half.
    pub fn score_boxes(&self, counter: &Counter, split: Option<Split>, progress: &dyn Progress) -> Result<Scores> {
        let (chosen, part) = select_split(&self.0, split)?;
        let mut evaluator = Evaluator::default();
        evaluator.score_boxes(counter, &chosen, &self.0, progress)?;
        let evaluation = evaluator.evaluation(self.subject(&format!("{part}, at IoU ≥ 0.5")), counter.seed)?;
        Ok(Scores { evaluation, views: (Views::default(), Explainer::Missing("Boxes were scored alone.".into())) })
    }

    /// Trains a model for each fold of cases, and scores it on those it has not seen.
    pub fn cross_validate(&self, folds: usize, training: &Training, progress: &dyn Progress) -> Result<Scores> {
        ensure!(folds >= 2, "cross-validation needs at least 2 folds");
        let (start, recipe) = training.load(Start::ImageNet, progress)?;
        let subject = self.subject(&format!("{folds} folds by case"));
        let evaluation = mitosis::cross_validate(&self.0, folds, &start, recipe, subject, progress)?;
        let explainer =
            Explainer::Missing("Each fold has a model of its own, and a library belongs to one model.".into());
        Ok(Scores { evaluation, views: (Views::default(), explainer) })
    }

    fn subject(&self, part: &str) -> String {
        format!("{}, {part}", self.0.first().map_or("", |image| &image.source))
    }
}

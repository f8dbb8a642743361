//! Training and scoring the mitosis detector on datasets of marked cells.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use whyslide_dataset::{MarkOptions, MarkedImage, Split, read_marked_images, select_split};
use whyslide_review::{Evaluation, Explainer, Views, write_evaluation};

use crate::{
    Counter, Progress,
    mitosis::{self, Evaluator, Model, Recipe, Start},
};

/// The images of one or more datasets, with every mitosis marked.
pub struct Marked(Vec<MarkedImage>);

/// Whose way to train a detector, or to fit prototypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// The best that we can make.
    #[default]
    Default,
    /// The prototype paper's, to the letter.
    Paper,
}

/// How to train a detector. What is left out follows from the start.
#[derive(Clone, Default, Deserialize)]
pub struct Training {
    /// The paper's is its Faster R-CNN.
    pub preset: Option<Preset>,
    /// "starter", "imagenet" or "coco" (downloads), or a model's or a ResNet's file.
    pub start: Option<String>,
    /// For Faster R-CNN.
    pub epochs: Option<usize>,
    /// Of the default detector's first stage.
    pub finder_steps: Option<usize>,
    /// Of its second.
    pub classifier_steps: Option<usize>,
    /// At its peak.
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
            let steps = self.finder_steps.or(self.classifier_steps);
            ensure!(steps.is_none(), "Faster R-CNN is trained for a number of --epochs, not of steps");
        } else {
            ensure!(!is_paper, "the paper preset starts from a ResNet-50 or a Faster R-CNN, and --from names neither");
            ensure!(self.epochs.is_none(), "--epochs is for --preset paper; the default detector has steps");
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
    /// The figures of `mitosis eval`.
    pub evaluation: Evaluation,
    views: (Views, Explainer),
}

impl Scores {
    /// Writes the page, the plot and the figures into a folder. Gives the page's path.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        write_evaluation(folder, &self.evaluation, &self.views.0, &self.views.1)
    }
}

impl Marked {
    /// Images that nobody labelled are left out, with a note.
    pub fn read(datasets: &[PathBuf], options: &MarkOptions, progress: &dyn Progress) -> Result<Self> {
        let mut images = Vec::new();
        for dataset in datasets {
            let found = read_marked_images(dataset, options)?;
            if let [first, ..] = &found.unlabelled[..] {
                let count = found.unlabelled.len();
                progress.note(&format!("{count} images have no labels, so they are left out; the first is {first}"));
            }
            images.extend(found.images);
        }
        Ok(Self(images))
    }

    /// In the datasets' order.
    pub fn into_images(self) -> Vec<MarkedImage> {
        self.0
    }

    /// Writes a model to `output`, with a library beside it. Run again, it resumes.
    pub fn train(&self, training: &Training, output: &Path, progress: &dyn Progress) -> Result<Model> {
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
        let ((chosen, part), Counter { model, engine, library, seed }) = (select_split(&self.0, split)?, counter);
        let mut evaluator = if with_views { Evaluator::with_views() } else { Evaluator::default() };
        evaluator.score(model, engine, &chosen, progress)?;
        let views = evaluator.views(engine, library.as_deref().filter(|_| with_views), *seed, progress)?;
        Ok(Scores { evaluation: evaluator.evaluation(self.subject(&part), *seed)?, views })
    }

    /// Scores a Faster R-CNN by the paper's rule: a hit overlaps a true box by at least half.
    pub fn score_boxes(&self, counter: &Counter, split: Option<Split>, progress: &dyn Progress) -> Result<Scores> {
        let ((chosen, part), mut evaluator) = (select_split(&self.0, split)?, Evaluator::default());
        evaluator.score_boxes(&counter.model, &counter.engine, &chosen, progress)?;
        let evaluation = evaluator.evaluation(self.subject(&format!("{part}, at IoU ≥ 0.5")), counter.seed)?;
        Ok(Scores { evaluation, views: (Views::default(), Explainer::Missing("Boxes were scored alone.".into())) })
    }

    /// Trains a model for each fold of cases, and scores it on those it has not seen.
    pub fn cross_validate(&self, folds: usize, training: &Training, progress: &dyn Progress) -> Result<Scores> {
        ensure!(folds >= 2, "cross-validation needs at least 2 folds");
        let (start, recipe) = training.load(Start::ImageNet, progress)?;
        let evaluator = mitosis::cross_validate(&self.0, folds, &start, recipe, progress)?;
        let explainer =
            Explainer::Missing("Each fold has a model of its own, and a library belongs to one model.".into());
        let evaluation = evaluator.evaluation(self.subject(&format!("{folds} folds by case")), training.seed)?;
        Ok(Scores { evaluation, views: (Views::default(), explainer) })
    }

    fn subject(&self, part: &str) -> String {
        format!("{}, {part}", self.0.first().map_or("", |image| &image.source))
    }
}

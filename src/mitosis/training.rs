//! `train`, `import`, and cross-validation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{Fold, Listed, MarkedImage, Split, folds_of};
use whyslide_job::Progress;
use whyslide_mitosis::{
    Model,
    paper::{Import, read_state_dict},
    train::{self as learn, Recipe, TrainingSet},
};
use whyslide_prototypes::Method;
use whyslide_report::Evaluation;
use whyslide_results::LibraryFile;
use whyslide_slide::inspect;
use whyslide_store::write_whole;

use super::{
    counter::{Counter, file_beside, library_beside, starter_model},
    evaluate::Evaluator,
    library::Images,
};

/// An image narrower than this, in pixels, is a crop: its examples would be shown half surrounded by glass.
const NARROWEST_FOR_LIBRARY: u32 = 256;

/// Where training starts.
#[derive(Clone, Debug)]
pub enum Start {
    Starter,
    ImageNet,
    /// The paper's Faster R-CNN, on a ResNet-50 trained on COCO.
    Coco,
    /// A whyslide model, or a backbone under torchvision's names: a ResNet-18 for the default detector, or a
    /// ResNet-50 for the paper's.
    File(PathBuf),
}

impl Start {
    /// "starter", "imagenet" or "coco", or else a file.
    pub fn named(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "starter" => Self::Starter,
            "imagenet" => Self::ImageNet,
            "coco" => Self::Coco,
            _ => Self::File(name.into()),
        }
    }

    /// The model, and the recipe that suits it.
    pub fn load(&self, seed: u64, progress: &dyn Progress) -> Result<(Model, Recipe)> {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let announce = |news: &str| progress.note(news);
        let model = match self {
            Self::Starter => starter_model()?,
            Self::ImageNet => Model::untrained(Some(&whyslide_nn::imagenet_resnet18(announce)?), rng)?,
            Self::Coco => Model::untrained_paper(whyslide_nn::coco_resnet50(announce)?, rng)?,
            Self::File(path) if Model::FORMAT.is_in(path) => Model::open(path)?,
            Self::File(path) => match read_state_dict(path) {
                Ok(tensors) if tensors.names().any(|name| name.ends_with("layer1.0.conv3.weight")) => {
                    Model::untrained_paper(tensors, rng)
                        .with_context(|| format!("{} is not a ResNet-50", path.display()))?
                }
                Ok(tensors) if tensors.contains("conv1.weight") => Model::untrained(Some(&tensors), rng)
                    .with_context(|| format!("{} is not a ResNet-18", path.display()))?,
                _ => Model::open(path)?,
            },
        };
        let recipe = if model.is_faster_rcnn() {
            Recipe::PAPER
        } else if model.seen.is_empty() {
            Recipe::FROM_BACKBONE
        } else {
            Recipe::FINE_TUNE
        };
        Ok((model, Recipe { seed, ..recipe }))
    }
}

/// Fails if the model or its library could not be written, or would replace a file of another kind.
pub(crate) fn check_destinations(output: &Path) -> Result<()> {
    Model::FORMAT.check_destination(output)?;
    LibraryFile::FORMAT.check_destination(&library_beside(output))
}

/// Trains `start` further and writes it to `output`, with a library beside it. Run again, it resumes.
pub fn train(
    images: &[MarkedImage],
    start: Model,
    recipe: Recipe,
    output: &Path,
    progress: &dyn Progress,
) -> Result<Model> {
    check_destinations(output)?;
    let set = TrainingSet::new(images, recipe.seed)?;
    progress.note(&format!(
        "Training on {} images, with {} more to choose thresholds on",
        set.train.len(),
        set.val.len()
    ));
    train_resumably(&set, start, recipe, output, progress, |model| {
        let seen = [&set.train[..], &set.val].concat();
        let is_wide = |image: &&MarkedImage| {
            inspect(&image.path, image.scale).is_ok_and(|info| info.width.min(info.height) >= NARROWEST_FOR_LIBRARY)
        };
        let wide: Vec<_> = seen.iter().copied().filter(is_wide).collect();
        let images = Images::Marked(if wide.is_empty() { seen } else { wide });
        let mut model = model.clone();
        let method = Method { paper: model.is_faster_rcnn(), ..Method::default() };
        if method.paper {
            model.keep_papers_boxes();
        }
        match images.fit_library(method, &Counter::of(&model), recipe.seed, progress) {
            Ok(library) => library.save(&library_beside(output))?,
            Err(cause) => progress.note(&format!("The model has no library beside it: {cause:#}")),
        }
        Ok(())
    })
}

/// Trains into `output`, and keeps a checkpoint beside that until `finish` is done too.
pub(super) fn train_resumably(
    set: &TrainingSet,
    start: Model,
    recipe: Recipe,
    output: &Path,
    progress: &dyn Progress,
    finish: impl FnOnce(&Model) -> Result<()>,
) -> Result<Model> {
    Model::FORMAT.check_destination(output)?;
    let checkpoint = file_beside(output, "checkpoint");
    let model = learn::train(start, set, recipe, Some(&checkpoint), progress)?;
    write_whole(output, model.encode()?)?;
    finish(&model)?;
    if checkpoint.exists() {
        std::fs::remove_file(&checkpoint).with_context(|| format!("cannot remove {}", checkpoint.display()))?;
    }
    Ok(model)
}

/// Makes a model file of a torchvision state dict.
pub fn import(weights: &Path, import: Import, output: &Path) -> Result<Model> {
    Model::FORMAT.check_destination(output)?;
    let model = Model::import(weights, import)?;
    write_whole(output, model.encode()?).map(|()| model)
}

/// Scores each fold of cases with a model trained on the others. A `test` split takes no part.
pub(crate) fn cross_validate(
    images: &[MarkedImage],
    folds: usize,
    start: &Model,
    recipe: Recipe,
    subject: String,
    progress: &dyn Progress,
) -> Result<Evaluation> {
    ensure!(
        start.seen.is_empty(),
        "cross-validation starts from a pretrained backbone: a trained model may have seen these images"
    );
    let usable = images.iter().filter(|image| image.split != Some(Split::Test));
    let images: Vec<MarkedImage> = usable
        .map(|image| MarkedImage { listed: Listed { split: None, ..image.listed.clone() }, ..image.clone() })
        .collect();
    let mut evaluator = Evaluator::default();
    for (fold, Fold { train: training, validation }) in
        folds_of(&images.iter().collect::<Vec<_>>(), folds, recipe.seed)?.into_iter().enumerate()
    {
        progress.note(&format!("Fold {} of {folds}", fold + 1));
        let model = learn::train(start.clone(), &TrainingSet::new(training, recipe.seed)?, recipe, None, progress)?;
        evaluator.score(&Counter::of(&model), &validation, &images, progress)?;
    }
    evaluator.evaluation(subject, recipe.seed)
}

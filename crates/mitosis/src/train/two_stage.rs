//! Trains the default detector: the finder, then the classifier on what the finder mistakes.

use std::path::Path;

use anyhow::{Result, ensure};
use whyslide_dataset::MarkedImage;
use whyslide_job::Progress;
use whyslide_job::bounded_map;
use whyslide_nn::{Frozen, Schedule, Trainer, Weights};

use super::{
    Recipe, Seeds, TrainingSet, checkpoint::State, classifier_lesson, excerpts, fields::Fields, finder_lesson,
    negatives::Negatives,
};
use crate::TwoStage;

const WEIGHT_DECAY: f32 = 0.15;
/// Steps between checkpoints, and between renewals of the odds by which negatives are drawn.
const ROUND: usize = 200;

pub(super) fn learn(
    mut model: TwoStage<Weights>,
    lessons: &TrainingSet,
    recipe: Recipe,
    (run, checkpoint): (String, Option<&Path>),
    progress: &dyn Progress,
) -> Result<TwoStage<Weights>> {
    let (settings, schedule) =
        (model.settings.clone(), |steps| Schedule::new(steps, recipe.learning_rate, WEIGHT_DECAY));
    progress.begin("Reading images", lessons.train.len() + lessons.val.len());
    let pixels = |image: &&MarkedImage| image.open().map(|slide| u64::from(slide.size().0) * u64::from(slide.size().1));
    let allowance = excerpts::allowance(&bounded_map(&lessons.train, pixels)?);
    let load = |&(index, image): &(usize, &&MarkedImage)| {
        excerpts::fields_of(image, allowance, &mut Seeds { seed: recipe.seed, stage: 0 }.rng(index))
            .inspect(|_| progress.advance(1))
    };
    // A fault in a val image should not wait until the training is over.
    bounded_map(&lessons.val.iter().enumerate().collect::<Vec<_>>(), |image| load(image).map(drop))?;
    let fields = Fields::new(&lessons.train, bounded_map(&lessons.train.iter().enumerate().collect::<Vec<_>>(), load)?);
    ensure!(!fields.all.is_empty(), "the training images hold no tissue");
    let mut state = State {
        run,
        finder: Trainer::new(model.finder.clone(), schedule(recipe.finder_steps)),
        classifier: Trainer::new(model.classifier.clone(), schedule(recipe.classifier_steps)),
        hardness: Vec::new(),
        leanings: vec![0.; fields.sources.len()],
    };
    if let Some(path) = checkpoint.filter(|path| path.exists()) {
        state.resume(path)?;
        progress.note(&format!("Resuming from {}", path.display()));
    }
    let save = |state: &State| checkpoint.map_or(Ok(()), |path| state.save(path));

    let [finder_seeds, seeds] = [1, 2].map(|stage| Seeds { seed: recipe.seed, stage });
    progress.begin("Training the finder", recipe.finder_steps - state.finder.steps_done());
    while !state.finder.is_finished() {
        round(&mut state.finder, progress, |trainer| finder_lesson::step(trainer, &fields, &settings, finder_seeds))?;
        save(&state)?;
    }
    // A network that took no step keeps what was measured on the images that it did learn from.
    if recipe.finder_steps > 0 || !model.finder.has_ranges() {
        model.finder = finder_lesson::result(&state.finder, &fields, &settings, finder_seeds);
    }

    progress.begin("Mining negatives", fields.all.len());
    let mut negatives = Negatives::mine(&fields, &Frozen::new(&model.finder), &settings, &|| progress.advance(1))?;
    negatives.leanings.clone_from(&state.leanings);
    // Another kind of processor may mine a slightly different set; its hardness is then learnt again.
    if state.hardness.len() == negatives.hardness.len() {
        negatives.hardness.clone_from(&state.hardness);
    }

    progress.begin("Training the classifier", recipe.classifier_steps - state.classifier.steps_done());
    while !state.classifier.is_finished() {
        let urn = negatives.urn();
        round(&mut state.classifier, progress, |trainer| {
            classifier_lesson::step(trainer, &fields, &mut negatives, &urn, &settings, seeds)
        })?;
        (state.hardness, state.leanings) = (negatives.hardness.clone(), negatives.leanings.clone());
        save(&state)?;
    }
    if recipe.classifier_steps > 0 || !model.classifier.has_ranges() {
        model.classifier = classifier_lesson::result(&state.classifier, &fields, &negatives, &settings, seeds);
        model.settings.tint = Some(fields.typical_style(&mut Seeds { seed: recipe.seed, stage: 3 }.rng(0)));
    }
    Ok(model)
}

fn round(
    trainer: &mut Trainer,
    progress: &dyn Progress,
    mut step: impl FnMut(&mut Trainer) -> Result<f32>,
) -> Result<()> {
    let mut total = 0.;
    for taken in 1..=ROUND {
        if trainer.is_finished() {
            break;
        }
        total += step(trainer)?;
        progress.status(&format!("loss {:.3}", total / taken as f32));
        progress.advance(1);
    }
    Ok(())
}

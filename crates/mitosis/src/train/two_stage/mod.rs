//! Trains the default detector: first the finder, then the classifier on the finder's mistakes.

mod appearance;
mod calibrate;
mod classifier_step;
mod excerpts;
mod fields;
mod finder_step;
mod negatives;
mod source_bias;

use anyhow::{Result, ensure};
pub(super) use calibrate::calibrate;
use fields::Fields;
use negatives::Negatives;
use serde::{Deserialize, Serialize};
use source_bias::SourceBias;
use whyslide_job::{Progress, bounded_map};
use whyslide_nn::{Frozen, Schedule, Trainer, Weights};
use whyslide_store::{Precision, Tensors};

use super::{
    recipe::Recipe,
    run::{ROUND, Run},
};
use crate::{
    classifier::{self, Heads},
    two_stage::TwoStage,
};

const WEIGHT_DECAY: f32 = 0.15;
/// The batches on which a trained network's ranges are measured for int8.
const CALIBRATION_BATCHES: usize = 8;

/// All that a checkpoint holds.
struct State {
    finder: Trainer,
    classifier: Trainer,
    /// Of each mined negative. It is empty until the classifier has begun.
    hardness: Vec<f32>,
    bias: SourceBias,
}

#[derive(Serialize, Deserialize)]
struct Counters {
    finder_steps: usize,
    classifier_steps: usize,
    negatives: usize,
    bias: SourceBias,
}

impl State {
    fn store(&self, tensors: &mut Tensors) -> Counters {
        self.finder.store(tensors, "finder.");
        self.classifier.store(tensors, "classifier.");
        tensors.put_floats("hardness", &[self.hardness.len()], &self.hardness, Precision::Single);
        Counters {
            finder_steps: self.finder.steps_done(),
            classifier_steps: self.classifier.steps_done(),
            negatives: self.hardness.len(),
            bias: self.bias.clone(),
        }
    }

    fn restore(&mut self, tensors: &Tensors, counters: Counters) -> Result<()> {
        self.bias = counters.bias;
        self.hardness = tensors.floats("hardness", &[counters.negatives])?;
        self.finder.resume(tensors, "finder.", counters.finder_steps)?;
        self.classifier.resume(tensors, "classifier.", counters.classifier_steps)
    }
}

pub(super) fn train(mut model: TwoStage<Weights>, run: &Run) -> Result<TwoStage<Weights>> {
    let Run { recipe, progress, .. } = *run;
    let fields = read_fields(run)?;
    let settings = model.settings.for_training();
    let has_kinds = fields.all.iter().any(|field| field.central.is_some());
    let heads = Heads { kinds: has_kinds || model.classifier.has("kinds"), appearance: false };
    let schedule = |steps| Schedule::new(steps, recipe.learning_rate, WEIGHT_DECAY);
    let mut state = State {
        finder: Trainer::new(model.finder.clone(), schedule(recipe.finder_steps)),
        classifier: Trainer::new(with_heads(&model.classifier, heads, recipe), schedule(recipe.classifier_steps)),
        hardness: Vec::new(),
        bias: SourceBias::new(&fields.sources),
    };
    run.resume(|tensors, counters| state.restore(tensors, counters))?;

    let collages = finder_step::Collages { fields: &fields, settings: &settings, seeds: recipe.seeds(1) };
    progress.begin("Training the finder", recipe.finder_steps - state.finder.steps_done());
    while !state.finder.is_finished() {
        round(&mut state.finder, progress, |trainer| collages.step(trainer))?;
        run.save(|tensors| state.store(tensors))?;
    }
    // A network that took no step keeps the ranges that were measured on the images that it did learn from.
    if recipe.finder_steps > 0 || !model.finder.has_ranges() {
        model.finder = state.finder.weights().with_ranges((0..CALIBRATION_BATCHES).map(|step| collages.batch(step).0));
    }
    if recipe.classifier_steps == 0 && model.classifier.has_ranges() {
        return Ok(model);
    }

    progress.begin("Mining negatives", fields.all.len());
    let mut negatives = Negatives::mine(&fields, &Frozen::new(&model.finder), &settings, &|| progress.advance(1))?;
    // Another kind of processor may mine a slightly different set, whose hardness is then learnt again.
    if state.hardness.len() == negatives.hardness.len() {
        negatives.hardness.clone_from(&state.hardness);
    } else if model.classifier.has_ranges() {
        progress.begin("Rating negatives", negatives.hardness.len());
        negatives.rate(&fields, &Frozen::new(&model.classifier), &model.settings, &|done| progress.advance(done))?;
    }
    let teacher = (heads.kinds && !has_kinds).then(|| Frozen::new(&model.classifier));
    let crops = classifier_step::Crops { fields: &fields, settings: &settings, seeds: recipe.seeds(2), teacher };
    progress.begin("Training the classifier", recipe.classifier_steps - state.classifier.steps_done());
    while !state.classifier.is_finished() {
        let sampler = negatives.sampler();
        round(&mut state.classifier, progress, |trainer| {
            crops.step(trainer, &sampler, &mut negatives.hardness, &mut state.bias)
        })?;
        state.hardness.clone_from(&negatives.hardness);
        run.save(|tensors| state.store(tensors))?;
    }
    let sampler = negatives.sampler();
    let batches = (0..CALIBRATION_BATCHES).map(|step| crops.images(&crops.batch(&sampler, step).1));
    model.classifier =
        with_heads(&state.classifier.weights(), Heads { appearance: true, ..heads }, recipe).with_ranges(batches);
    appearance::fit(&mut model.classifier, &crops, &sampler);
    model.settings = settings;
    Ok(model)
}

/// The classifier with just these optional heads. A new head for kinds starts at zero.
fn with_heads(classifier: &Weights, heads: Heads, recipe: Recipe) -> Weights {
    let mut weights = Weights::random(classifier::layers(heads), &mut recipe.seeds(3).rng(0));
    if heads.kinds {
        weights.get_mut("kinds.weight").fill(0.);
    }
    weights.adopt(classifier.clone());
    weights
}

fn read_fields(run: &Run) -> Result<Fields> {
    let Run { set, recipe, progress, .. } = *run;
    progress.begin("Reading images", run.sizes.len());
    let allowance = excerpts::allowance(&run.sizes[..set.train.len()]);
    let read = |&(index, image): &(usize, _)| {
        excerpts::fields_of(image, allowance, &mut recipe.seeds(0).rng(index)).inspect(|_| progress.advance(1))
    };
    let [train, val] = [&set.train, &set.val].map(|images| images.iter().copied().enumerate().collect::<Vec<_>>());
    // Damaged pixels in a validation image should not come to light only once the training is over.
    bounded_map(&val, |image| read(image).map(drop))?;
    let fields = Fields::new(&set.train, bounded_map(&train, read)?);
    ensure!(!fields.all.is_empty(), "the training images hold no tissue");
    Ok(fields)
}

/// The steps from one checkpoint to the next.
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

//! Learns a detector from marked points.

mod calibrate;
mod checkpoint;
mod classifier_lesson;
mod excerpts;
mod fields;
mod finder_lesson;
mod negatives;

use std::path::Path;

use anyhow::{Result, ensure};
use checkpoint::State;
use fields::Fields;
use negatives::Negatives;
use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{Fold, MarkedImage, Split, folds_of};
use whyslide_nn::{Frozen, Progress, Schedule, Trainer};
use whyslide_slide::in_lanes;
use whyslide_store::fingerprint;

use crate::{Detector, Model};

const WEIGHT_DECAY: f32 = 0.15;
/// Steps between checkpoints, and between renewals of the odds by which negatives are drawn.
const ROUND: usize = 200;
/// With fewer marked mitoses than this, a chosen threshold would be mostly noise.
const FEWEST_TO_CALIBRATE: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub finder_steps: usize,
    pub classifier_steps: usize,
    pub learning_rate: f32,
    pub seed: u64,
}

impl Recipe {
    pub const FROM_BACKBONE: Self = Self { finder_steps: 4000, classifier_steps: 5000, learning_rate: 2.5e-3, seed: 0 };
    pub const FINE_TUNE: Self = Self { finder_steps: 300, classifier_steps: 900, learning_rate: 2e-4, seed: 0 };

    fn schedule(&self, steps: usize) -> Schedule {
        Schedule::new(steps, self.learning_rate, WEIGHT_DECAY)
    }
}

/// Gives every sample its own random numbers, so that neither threads nor resuming change it.
#[derive(Clone, Copy)]
struct Seeds {
    seed: u64,
    stage: u64,
}

impl Seeds {
    fn rng(self, sample: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(self.stage << 48 | sample as u64);
        rng
    }
}

/// The images to learn from, and those to choose thresholds on. Test images are in neither.
pub struct Lessons<'a> {
    pub train: Vec<&'a MarkedImage>,
    pub val: Vec<&'a MarkedImage>,
}

impl<'a> Lessons<'a> {
    /// Without a `val` split, about a fifth of the cases become one, if they hold enough mitoses.
    pub fn new(images: impl IntoIterator<Item = &'a MarkedImage>, seed: u64) -> Result<Self> {
        let usable = images.into_iter().filter(|image| image.split != Some(Split::Test));
        let (val, train): (Vec<_>, Vec<_>) = usable.partition(|image| image.split == Some(Split::Val));
        ensure!(
            mitoses_in(&train) > 0,
            "there is no marked mitosis to learn from (val and test images are never trained on)"
        );
        let fold = (2..=5).rev().find_map(|count| folds_of(&train, count, seed).ok()?.pop());
        if let Some(Fold { taught, held }) = fold.filter(|_| val.is_empty())
            && mitoses_in(&taught).min(mitoses_in(&held)) >= FEWEST_TO_CALIBRATE
        {
            return Ok(Self { train: taught, val: held });
        }
        Ok(Self { train, val })
    }
}

fn mitoses_in(images: &[&MarkedImage]) -> usize {
    images.iter().flat_map(|image| image.mitoses()).count()
}

/// Trains `model` further. A run that finds its `checkpoint` goes on from there, to the very same result.
pub fn train(
    mut model: Model,
    lessons: &Lessons,
    recipe: Recipe,
    checkpoint: Option<&Path>,
    progress: &dyn Progress,
) -> Result<Model> {
    let settings = model.settings.clone();
    progress.begin("Reading images", lessons.train.len() + lessons.val.len());
    let pixels = |image: &&MarkedImage| image.open().map(|slide| u64::from(slide.size().0) * u64::from(slide.size().1));
    let allowance = excerpts::allowance(&in_lanes(&lessons.train, pixels)?);
    let load = |&(index, image): &(usize, &&MarkedImage)| {
        excerpts::fields_of(image, &settings, allowance, &mut Seeds { seed: recipe.seed, stage: 0 }.rng(index))
            .inspect(|_| progress.advance(1))
    };
    // A fault in a val image should not wait until the training is over.
    in_lanes(&lessons.val.iter().enumerate().collect::<Vec<_>>(), |image| load(image).map(drop))?;
    let fields = Fields::new(&lessons.train, in_lanes(&lessons.train.iter().enumerate().collect::<Vec<_>>(), load)?);
    ensure!(!fields.all.is_empty(), "the training images hold no tissue");
    let calibrating = if mitoses_in(&lessons.val) >= FEWEST_TO_CALIBRATE { &lessons.val[..] } else { &[] };
    let [trained, calibrated] =
        [&lessons.train, calibrating].map(|images| images.iter().map(|image| &image.listed).collect::<Vec<_>>());
    model.seen.record(&trained, &calibrated)?;

    let labels: Vec<_> = lessons.train.iter().map(|image| (&image.source, image.scale, &image.marks)).collect();
    let mut state = State {
        run: fingerprint([format!("{} {recipe:?} {:?} {labels:?}", model.hash(), model.seen).as_bytes()]),
        finder: Trainer::new(model.finder.clone(), recipe.schedule(recipe.finder_steps)),
        classifier: Trainer::new(model.classifier.clone(), recipe.schedule(recipe.classifier_steps)),
        hardness: Vec::new(),
        leanings: vec![0.; fields.sources.len()],
    };
    if let Some(path) = checkpoint.filter(|path| path.exists()) {
        state.resume(path)?;
        progress.note(&format!("Resuming from {}", path.display()));
    }
    let save = |state: &State| checkpoint.map_or(Ok(()), |path| state.save(path));

    progress.begin("Training the finder", recipe.finder_steps - state.finder.steps_done());
    while !state.finder.is_finished() {
        round(&mut state.finder, progress, |trainer| {
            finder_lesson::step(trainer, &fields, &settings, Seeds { seed: recipe.seed, stage: 1 })
        })?;
        save(&state)?;
    }
    model.finder = state.finder.weights();

    progress.begin("Mining negatives", fields.all.len());
    let mut negatives = Negatives::mine(&fields, &Frozen::new(&model.finder), &settings, &|| progress.advance(1))?;
    negatives.leanings.clone_from(&state.leanings);
    // Another kind of processor may mine a slightly different set; its hardness is then learnt again.
    if state.hardness.len() == negatives.hardness.len() {
        negatives.hardness.clone_from(&state.hardness);
    }

    progress.begin("Training the classifier", recipe.classifier_steps - state.classifier.steps_done());
    while !state.classifier.is_finished() {
        let (urn, seeds) = (negatives.urn(), Seeds { seed: recipe.seed, stage: 2 });
        round(&mut state.classifier, progress, |trainer| {
            classifier_lesson::step(trainer, &fields, &mut negatives, &urn, &settings, seeds)
        })?;
        (state.hardness, state.leanings) = (negatives.hardness.clone(), negatives.leanings.clone());
        save(&state)?;
    }
    model.classifier = state.classifier.weights();

    // From here on the weights are those of the file, rounded to f16.
    let mut model = Model::decode(&model.encode()?)?;
    if !calibrating.is_empty() {
        progress.begin("Choosing thresholds", 2 * lessons.val.len());
        let mut detector = Detector::new(&model);
        calibrate::calibrate(&mut detector, lessons, &|| progress.advance(1))?;
        model.settings = detector.settings;
    } else {
        let threshold = model.settings.threshold;
        progress
            .note(&format!("The threshold stays at {threshold}: choosing one needs {FEWEST_TO_CALIBRATE} val mitoses"));
    }
    Model::decode(&model.encode()?)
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

//! Learns a detector from marked points.

mod calibrate;
pub(crate) mod checkpoint;
mod classifier_lesson;
mod excerpts;
mod fields;
mod finder_lesson;
mod negatives;
mod two_stage;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{Fold, MarkedImage, Split, folds_of};
use whyslide_job::Progress;
use whyslide_job::bounded_map;
use whyslide_store::fingerprint;

use crate::{Model, Networks, paper};

/// With fewer marked mitoses than this, a chosen threshold would be mostly noise.
const FEWEST_TO_CALIBRATE: usize = 10;
/// Batches on which a trained network's ranges are measured.
const GAUGED_BATCHES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// For the default detector.
    pub finder_steps: usize,
    pub classifier_steps: usize,
    /// For Faster R-CNN, as is the most tiles that it takes of one image.
    pub epochs: usize,
    pub most_tiles: usize,
    pub learning_rate: f32,
    pub seed: u64,
}

impl Recipe {
    pub const PAPER: Self =
        Self { finder_steps: 0, classifier_steps: 0, epochs: 50, most_tiles: usize::MAX, learning_rate: 1e-3, seed: 0 };
    pub const FROM_BACKBONE: Self =
        Self { finder_steps: 8000, classifier_steps: 14_000, learning_rate: 1.5e-3, ..Self::PAPER };
    pub const FINE_TUNE: Self = Self { finder_steps: 300, classifier_steps: 900, learning_rate: 2e-4, ..Self::PAPER };
}

/// Gives every sample its own random numbers, so that neither threads nor resuming change it.
#[derive(Clone, Copy)]
pub(crate) struct Seeds {
    pub seed: u64,
    pub stage: u64,
}

impl Seeds {
    pub fn rng(self, sample: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(self.stage << 48 | sample as u64);
        rng
    }
}

/// The images to learn from, and those to choose thresholds on. Test images are in neither.
pub struct TrainingSet<'a> {
    pub train: Vec<&'a MarkedImage>,
    pub val: Vec<&'a MarkedImage>,
}

impl<'a> TrainingSet<'a> {
    /// Without a `val` split, about a fifth of the cases become one, if they hold enough mitoses.
    pub fn new(images: impl IntoIterator<Item = &'a MarkedImage>, seed: u64) -> Result<Self> {
        let usable = images.into_iter().filter(|image| image.split != Some(Split::Test));
        let (val, train): (Vec<_>, Vec<_>) = usable.partition(|image| image.split == Some(Split::Val));
        ensure!(
            mitoses_in(&train) > 0,
            "there is no marked mitosis to learn from (val and test images are never trained on)"
        );
        let fold = (2..=5).rev().find_map(|count| folds_of(&train, count, seed).ok()?.pop());
        if let Some(Fold { train: fit, validation }) = fold.filter(|_| val.is_empty())
            && mitoses_in(&fit).min(mitoses_in(&validation)) >= FEWEST_TO_CALIBRATE
        {
            return Ok(Self { train: fit, val: validation });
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
    lessons: &TrainingSet,
    recipe: Recipe,
    checkpoint: Option<&Path>,
    progress: &dyn Progress,
) -> Result<Model> {
    let admit = |image: &&MarkedImage| {
        model.settings.admit(image.open()?.scale()).with_context(|| image.path.display().to_string())
    };
    // Every image is tried, so that the error is the first one's on any number of threads.
    bounded_map(&[&lessons.train[..], &lessons.val].concat(), |image| Ok(admit(image)))?
        .into_iter()
        .collect::<Result<()>>()?;
    let calibrating = if mitoses_in(&lessons.val) >= FEWEST_TO_CALIBRATE { &lessons.val[..] } else { &[] };
    // Faster R-CNN also chooses its epoch on the val images.
    let consulted = if model.is_faster_rcnn() { &lessons.val[..] } else { calibrating };
    let [trained, consulted] =
        [&lessons.train, consulted].map(|images| images.iter().map(|image| &image.listed).collect::<Vec<_>>());
    model.seen.record(&trained, &consulted)?;
    let labels: Vec<_> = lessons.train.iter().map(|image| (&image.source, image.scale, &image.marks)).collect();
    // An epoch does not depend on how many follow, so a run may go on with another number of them.
    let run = format!("{} {:?} {:?} {labels:?}", model.hash(), Recipe { epochs: 0, ..recipe }, model.seen);
    let run = (fingerprint([run.as_bytes()]), checkpoint);

    let networks = match model.networks {
        Networks::TwoStage(start) => Networks::TwoStage(two_stage::learn(start, lessons, recipe, run, progress)?),
        Networks::FasterRcnn(start) => {
            Networks::FasterRcnn(paper::train::learn(start, lessons, recipe, run, progress)?)
        }
    };
    // From here on the weights are those of the file, which may round them.
    let mut model = Model::new(model.settings, networks, model.seen)?;
    match &mut model.networks {
        _ if calibrating.is_empty() => progress.note(&format!(
            "The threshold stays at {}: choosing one needs {FEWEST_TO_CALIBRATE} val mitoses",
            model.settings.threshold
        )),
        Networks::TwoStage(networks) => {
            progress.begin("Choosing thresholds", 2 * lessons.val.len());
            let mut detector = networks.frozen();
            calibrate::calibrate(&mut detector, &mut model.settings, lessons, &|| progress.advance(1))?;
            networks.settings = detector.settings;
        }
        Networks::FasterRcnn(network) => paper::train::calibrate(network, &mut model.settings, lessons, progress)?,
    }
    Model::new(model.settings, model.networks, model.seen)
}

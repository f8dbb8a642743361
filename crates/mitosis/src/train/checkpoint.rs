//! The state of a training run, saved often enough that little is lost when it is stopped.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use whyslide_nn::Trainer;
use whyslide_store::{Decoded, Format, Precision, Tensors, write_whole};

const FORMAT: Format = Format { kind: "training checkpoint", version: 1 };

#[derive(Serialize, Deserialize)]
struct Header<Rest> {
    run: String,
    #[serde(flatten)]
    rest: Rest,
}

pub(crate) fn save(path: &Path, run: &str, tensors: &Tensors, rest: impl Serialize) -> Result<()> {
    write_whole(path, tensors.encode(FORMAT, &Header { run: run.into(), rest })?)
}

/// Hands over what was saved, if that was for this run.
pub(crate) fn resume<Rest: DeserializeOwned>(
    path: &Path,
    run: &str,
    take: impl FnOnce(&Tensors, Rest) -> Result<()>,
) -> Result<()> {
    let resume = || {
        let Decoded::<Header<Rest>> { tensors, settings, .. } = Tensors::decode(&whyslide_store::read(path)?, FORMAT)?;
        ensure!(settings.run == run, "it was made with other data, settings or seed");
        take(&tensors, settings.rest)
    };
    resume().with_context(|| format!("cannot resume from {} (delete it to start afresh)", path.display()))
}

#[derive(Serialize, Deserialize)]
struct Tally {
    steps_done: [usize; 2],
    leanings: Vec<f32>,
    negatives: usize,
}

pub(super) struct State {
    /// Identifies the data, the starting model and the recipe.
    pub run: String,
    pub finder: Trainer,
    pub classifier: Trainer,
    /// Of each mined negative; empty until the classifier has begun.
    pub hardness: Vec<f32>,
    /// Of each source.
    pub leanings: Vec<f32>,
}

impl State {
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = Tensors::default();
        self.finder.store(&mut tensors, "finder.");
        self.classifier.store(&mut tensors, "classifier.");
        tensors.put_floats("hardness", &[self.hardness.len()], &self.hardness, Precision::Single);
        let steps_done = [self.finder.steps_done(), self.classifier.steps_done()];
        save(
            path,
            &self.run,
            &tensors,
            Tally { steps_done, leanings: self.leanings.clone(), negatives: self.hardness.len() },
        )
    }

    pub fn resume(&mut self, path: &Path) -> Result<()> {
        resume(path, &self.run.clone(), |tensors, Tally { steps_done, leanings, negatives }| {
            self.leanings = leanings;
            self.hardness = tensors.floats("hardness", &[negatives])?;
            self.finder.resume(tensors, "finder.", steps_done[0])?;
            self.classifier.resume(tensors, "classifier.", steps_done[1])
        })
    }
}

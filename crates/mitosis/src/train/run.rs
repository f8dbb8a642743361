//! What one run of training works with, and its checkpoint, from which a stopped run goes on.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use whyslide_dataset::{Label, MarkedImage};
use whyslide_job::{Progress, bounded_map};
use whyslide_store::{Decoded, Format, Tensors, file_fingerprint, fingerprint, write_whole};

use super::{recipe::Recipe, set::TrainingSet};
use crate::model::Model;

const CHECKPOINT: Format = Format { kind: "training checkpoint", version: 2 };
/// Steps between checkpoints.
pub(super) const ROUND: usize = 200;

#[derive(Serialize, Deserialize)]
struct Header<Counters> {
    run: String,
    #[serde(flatten)]
    counters: Counters,
}

#[derive(Clone, Copy)]
pub(crate) struct ImageSize {
    pub pixels: u64,
    pub area_mm2: f64,
}

pub(crate) struct Run<'a> {
    pub set: &'a TrainingSet<'a>,
    /// Of the training images, and then of the validation images.
    pub sizes: Vec<ImageSize>,
    pub recipe: Recipe,
    pub progress: &'a dyn Progress,
    pub checkpoint: Option<&'a Path>,
    /// Identifies the starting model, the recipe and the data.
    id: String,
}

impl<'a> Run<'a> {
    /// Opens every image, so that one that is damaged or too coarse stops the run before it starts.
    pub fn new(
        start: &Model,
        set: &'a TrainingSet<'a>,
        recipe: Recipe,
        checkpoint: Option<&'a Path>,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let inspect = |image: &MarkedImage| {
            let slide = image.open()?;
            start.settings.admit(slide.scale()).with_context(|| image.path.display().to_string())?;
            let (width, height) = slide.size();
            let size = ImageSize { pixels: u64::from(width) * u64::from(height), area_mm2: slide.area_mm2() };
            anyhow::Ok((size, image_id(image, slide.scale().mpp())?))
        };
        // Every image is tried, so that the error is the first one's on any number of threads.
        let inspected = bounded_map(&set.all(), |image| Ok(inspect(image)))?;
        let (sizes, images): (Vec<_>, Vec<String>) = inspected.into_iter().collect::<Result<_>>()?;
        // An epoch does not depend on how many follow, so a run may go on with another number of them.
        let Recipe { finder_steps, classifier_steps, epochs: _, most_tiles, learning_rate, seed } = recipe;
        let text = format!(
            "{} {finder_steps} {classifier_steps} {most_tiles} {learning_rate} {seed} {} {}",
            start.hash(),
            set.train.len(),
            images.join(" ")
        );
        Ok(Self { set, sizes, recipe, progress, checkpoint, id: fingerprint([text.as_bytes()]) })
    }

    /// `store` puts the trainer's tensors in, and returns its counters. It is not called without a checkpoint's path.
    pub fn save<Counters: Serialize>(&self, store: impl FnOnce(&mut Tensors) -> Counters) -> Result<()> {
        let Some(path) = self.checkpoint else { return Ok(()) };
        let mut tensors = Tensors::default();
        let counters = store(&mut tensors);
        write_whole(path, tensors.encode(CHECKPOINT, &Header { run: self.id.clone(), counters })?)
    }

    /// Hands what [`Run::save`] stored to `restore`, if there is a checkpoint. One of another run is an error.
    pub fn resume<Counters: DeserializeOwned>(
        &self,
        restore: impl FnOnce(&Tensors, Counters) -> Result<()>,
    ) -> Result<()> {
        let Some(path) = self.checkpoint.filter(|path| path.exists()) else { return Ok(()) };
        let resume = || {
            let Decoded::<Header<Counters>> { tensors, settings, .. } =
                Tensors::decode(&whyslide_store::read(path)?, CHECKPOINT)?;
            ensure!(settings.run == self.id, "it was made with other data, settings or seed");
            restore(&tensors, settings.counters)
        };
        resume().with_context(|| format!("cannot resume from {} (delete it to start afresh)", path.display()))?;
        self.progress.note(&format!("Resuming from {}", path.display()));
        Ok(())
    }
}

/// A hash of all that training reads of an image and its labels.
fn image_id(image: &MarkedImage, mpp: f64) -> Result<String> {
    let mut text = format!("{} {} {mpp} {}", file_fingerprint(&image.path)?, image.source, image.exhaustive);
    for mark in &image.marks {
        text += &format!(" {} {} {} {}", mark.at.x, mark.at.y, mark.size, mark.label == Label::Mitosis);
    }
    if let Some(kind) = &image.kind {
        text.extend(kind.targets().map(|target| format!(" {}", target.unwrap_or(-1.))));
    }
    Ok(fingerprint([text.as_bytes()]))
}

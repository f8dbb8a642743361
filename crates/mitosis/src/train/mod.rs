//! Trains a detector from marked points.

mod faster_rcnn;
mod recipe;
mod run;
mod set;
mod two_stage;

use std::path::Path;

use anyhow::Result;
pub use recipe::Recipe;
use run::Run;
use set::FEWEST_TO_CALIBRATE;
pub use set::TrainingSet;
use whyslide_job::Progress;

use crate::model::{Model, Networks};

/// Trains `model` further. A run that finds its `checkpoint` goes on from there, to the very same result.
pub fn train(
    mut model: Model,
    set: &TrainingSet,
    recipe: Recipe,
    checkpoint: Option<&Path>,
    progress: &dyn Progress,
) -> Result<Model> {
    let run = Run::new(&model, set, recipe, checkpoint, progress)?;
    // Faster R-CNN also chooses its epoch on the validation images.
    let consulted = if set.can_calibrate() || model.is_faster_rcnn() { &set.val[..] } else { &[] };
    let [trained, consulted] =
        [&set.train, consulted].map(|images| images.iter().map(|image| &image.listed).collect::<Vec<_>>());
    model.seen.record(&trained, &consulted)?;

    match model.networks {
        Networks::TwoStage(start) => {
            // The file rounds the weights, and thresholds are to be chosen for the rounded ones.
            model = Model::new(model.settings, Networks::TwoStage(two_stage::train(start, &run)?), model.seen)?;
        }
        Networks::FasterRcnn(start) => model.networks = Networks::FasterRcnn(faster_rcnn::train(start, &run)?),
    }
    if set.can_calibrate() {
        match &mut model.networks {
            Networks::TwoStage(networks) => two_stage::calibrate(networks, &mut model.settings, &run)?,
            Networks::FasterRcnn(network) => faster_rcnn::calibrate(network, &mut model.settings, &run)?,
        }
    } else {
        progress.note(&format!(
            "The threshold stays at {}: choosing one needs {FEWEST_TO_CALIBRATE} val mitoses in exhaustive images",
            model.settings.threshold
        ));
    }
    Model::new(model.settings, model.networks, model.seen)
}

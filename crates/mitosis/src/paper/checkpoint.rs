//! The state of the paper's training, saved often enough that little is lost when it is stopped.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whyslide_nn::{Layer, Sgd, Weights};
use whyslide_store::{Precision, Tensors};

use crate::train::checkpoint;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub steps: usize,
    /// Summed over this epoch's steps.
    pub loss: f32,
    /// The best epoch so far, and its mean average precision.
    pub best: Option<(usize, f64)>,
}

pub(super) struct State {
    /// Identifies the data, the starting model and the recipe.
    pub run: String,
    pub trainer: Sgd,
    pub tally: Tally,
    /// After the best epoch, or at the start.
    pub best: Weights,
}

impl State {
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = Tensors::default();
        self.trainer.store(&mut tensors);
        self.best.store(&mut tensors, "best.", Precision::Single);
        checkpoint::save(path, &self.run, &tensors, self.tally.clone())
    }

    pub fn resume(&mut self, path: &Path, layers: Vec<Layer>) -> Result<()> {
        checkpoint::resume(path, &self.run.clone(), |tensors, tally| {
            (self.tally, self.best) = (tally, Weights::load(layers, tensors, "best.")?);
            self.trainer.resume(tensors)
        })
    }
}

//! A learnt addition to the classifier's logit for each dataset, used only in training.
//!
//! Datasets differ in how hard their negatives are. Since the bias accounts for that, the network gains nothing by
//! recognising the laboratory.

use serde::{Deserialize, Serialize};

/// Far faster than the network learns, so that the biases get there first.
const RATE: f32 = 0.02;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SourceBias(Vec<f32>);

impl SourceBias {
    pub fn new(sources: usize) -> Self {
        Self(vec![0.; sources])
    }

    pub fn of(&self, source: usize) -> f32 {
        self.0[source]
    }

    /// `error` is the label minus the score of one of the source's cells.
    pub fn learn(&mut self, source: usize, error: f32) {
        let step = RATE * error;
        // Their sum stays zero, so that the network keeps what all sources share.
        let share = step / self.0.len() as f32;
        self.0.iter_mut().for_each(|bias| *bias -= share);
        self.0[source] += step;
    }
}

//! A learnt addition to the classifier's logit for each dataset, used only in training.
//!
//! Datasets differ in how hard their negatives are. Since the bias accounts for that, the network gains nothing by
//! recognising the laboratory. A dataset without mitoses gets no bias, which would otherwise explain it away whole.

use serde::{Deserialize, Serialize};

use super::fields::Source;

/// Far faster than the network learns, so that the biases get there first.
const RATE: f32 = 0.02;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SourceBias(Vec<Option<f32>>);

impl SourceBias {
    pub fn new(sources: &[Source]) -> Self {
        Self(sources.iter().map(|source| (!source.mitoses.is_empty()).then_some(0.)).collect())
    }

    pub fn of(&self, source: usize) -> f32 {
        self.0[source].unwrap_or(0.)
    }

    /// `error` is the label minus the score of one of the source's cells.
    pub fn learn(&mut self, source: usize, error: f32) {
        let Some(own) = &mut self.0[source] else { return };
        let step = RATE * error;
        *own += step;
        // Their sum stays zero, so that the network keeps what all sources share.
        let share = step / self.0.iter().flatten().count() as f32;
        self.0.iter_mut().flatten().for_each(|bias| *bias -= share);
    }
}

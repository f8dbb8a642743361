//! A fitted library, and the explanations that it gives. Its serialised form is hashed into the ids of stored
//! libraries, so it must not change.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_store::{Precision, Tensors};

use crate::{
    Id, Shape, ShiftedBoxCox,
    candidates::{direction, distance},
    kernel::Kernel,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prototype {
    pub id: Id,
    /// The model's score for this example.
    pub score: f32,
    /// c: positive for a supporting example, negative for a contradicting one.
    pub coefficient: f64,
    /// k: the larger, the more alike a candidate must be for this example to count.
    pub concentration: f32,
    #[serde(skip)]
    pub direction: Vec<f32>,
}

/// The fitted prototypes (the dictionary D).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub transform: ShiftedBoxCox,
    /// τℓ: the lowest score that the library was fitted to.
    pub floor: f32,
    #[serde(default, skip_serializing_if = "Shape::is_gaussian")]
    pub kernel: Shape,
    /// ρ₀: a Gaussian kernel below this counts as zero.
    pub truncation: f32,
    /// α: the part of the summed absolute contributions that an explanation holds.
    pub share: f64,
    pub features: usize,
    pub prototypes: Vec<Prototype>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contribution {
    /// The prototype's index in [`Library::prototypes`].
    pub prototype: usize,
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// f(x): the candidate's score after the transform.
    pub target: f64,
    /// f̂(x): the sum over all prototypes, including those too weak to be listed.
    pub estimate: f64,
    /// The prototypes that explain the candidate (the paper's AES(x)), strongest first. Empty if none reaches it.
    pub contributions: Vec<Contribution>,
}

impl Library {
    /// Explains one candidate. `is_itself` says whether a prototype is this same candidate, and such a one is left out.
    pub fn explain(&self, features: &[f32], score: f32, is_itself: impl Fn(usize) -> bool) -> Result<Explanation> {
        ensure!(
            features.len() == self.features,
            "it has {} features, but the library has {}",
            features.len(),
            self.features
        );
        let direction = direction(features)?;
        let kernel = Kernel::new(self.kernel, self.truncation);
        let weigh = |(index, prototype): (usize, &Prototype)| {
            let similarity = kernel.at(prototype.concentration, distance(&direction, &prototype.direction));
            Contribution { prototype: index, weight: prototype.coefficient * f64::from(similarity) }
        };
        let all = self.prototypes.iter().enumerate().map(weigh);
        let mut contributions: Vec<_> = all.filter(|one| one.weight != 0. && !is_itself(one.prototype)).collect();
        contributions.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()));
        let estimate = contributions.iter().fold(0., |sum, one| sum + one.weight);

        let mut remaining = self.share * contributions.iter().map(|one| one.weight.abs()).sum::<f64>();
        contributions.retain(|one| {
            let is_needed = remaining > 0.;
            remaining -= one.weight.abs();
            is_needed
        });
        Ok(Explanation { target: self.transform.target(score), estimate, contributions })
    }

    /// Stores the directions, which serialising leaves out.
    pub fn store_directions(&self, tensors: &mut Tensors) {
        let values: Vec<f32> =
            self.prototypes.iter().flat_map(|prototype| prototype.direction.iter().copied()).collect();
        tensors.put_floats("directions", &[self.prototypes.len(), self.features], &values, Precision::Single);
    }

    /// Loads the directions into a library that has been deserialised.
    pub fn with_directions(mut self, tensors: &Tensors) -> Result<Self> {
        ensure!(self.features > 0 && !self.prototypes.is_empty(), "it has no prototypes");
        let values = tensors.floats("directions", &[self.prototypes.len(), self.features])?;
        for (prototype, direction) in self.prototypes.iter_mut().zip(values.chunks(self.features)) {
            prototype.direction = direction.into();
        }
        Ok(self)
    }
}

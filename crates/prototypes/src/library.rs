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
    /// What the model gave this example.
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
    /// Its place in [`Library::prototypes`].
    pub prototype: usize,
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// f(x)
    pub target: f64,
    /// f̂(x): the sum over all prototypes, also those too weak to be listed.
    pub estimate: f64,
    /// AES(x), strongest first. Empty when no prototype reaches the candidate.
    pub contributions: Vec<Contribution>,
}

impl Library {
    /// `is_itself` names the prototypes that are this very candidate, which then take no part.
    pub fn explain(&self, features: &[f32], score: f32, is_itself: impl Fn(usize) -> bool) -> Result<Explanation> {
        ensure!(
            features.len() == self.features,
            "it has {} features, but the library has {}",
            features.len(),
            self.features
        );
        let (direction, kernel) = (direction(features)?, Kernel::new(self.kernel, self.truncation));
        let weigh = |(index, prototype): (usize, &Prototype)| {
            let likeness = kernel.at(prototype.concentration, distance(&direction, &prototype.direction));
            Contribution { prototype: index, weight: prototype.coefficient * f64::from(likeness) }
        };
        let all = self.prototypes.iter().enumerate().map(weigh);
        let mut contributions: Vec<_> = all.filter(|one| one.weight != 0. && !is_itself(one.prototype)).collect();
        contributions.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()));
        let estimate = contributions.iter().fold(0., |sum, one| sum + one.weight);

        let mut owed = self.share * contributions.iter().map(|one| one.weight.abs()).sum::<f64>();
        contributions.retain(|one| {
            let is_needed = owed > 0.;
            owed -= one.weight.abs();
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

    /// Completes a library that has been deserialised.
    pub fn with_directions(mut self, tensors: &Tensors) -> Result<Self> {
        ensure!(self.features > 0 && !self.prototypes.is_empty(), "it has no prototypes");
        let values = tensors.floats("directions", &[self.prototypes.len(), self.features])?;
        for (prototype, direction) in self.prototypes.iter_mut().zip(values.chunks(self.features)) {
            prototype.direction = direction.into();
        }
        Ok(self)
    }
}

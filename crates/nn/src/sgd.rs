//! SGD with momentum, as in PyTorch, for a network whose batch norms are frozen.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use rayon::prelude::*;
use whyslide_store::{Precision, Tensors};

use crate::{
    Frozen, Layer, Layers, Weights,
    ops::{self, Filters, Pool},
    tensor, values,
};

const MOMENTUM: f32 = 0.9;

pub struct Sgd {
    /// The weights at the start of training.
    start: Weights,
    /// The first layers, which are not trained.
    fixed: Frozen,
    /// The trained layers, each with the gain and the shift of its frozen batch norm.
    trainable: HashMap<String, (Layer, Option<[Tensor<1>; 2]>)>,
    /// Each trained tensor, and its velocity.
    parameters: BTreeMap<String, [Tensor<1>; 2]>,
    learning_rate: f32,
}

fn vector(values: Vec<f32>) -> Tensor<1> {
    let len = values.len();
    tensor(values, [len])
}

impl Sgd {
    /// The layers that are `fixed` must come before all others.
    pub fn new(start: Weights, fixed: impl Fn(&Layer) -> bool, learning_rate: f32) -> Self {
        let (fixed, trainable): (Vec<_>, Vec<_>) = start.layers.iter().cloned().partition(fixed);
        let names = trainable
            .iter()
            .flat_map(|layer| layer.norm.is_none().then(|| layer.bias()).into_iter().chain([layer.weight()]));
        let with_zero_velocity = |name: String| {
            let values = &start.values[&name];
            (name, [values.clone(), vec![0.; values.len()]].map(vector))
        };
        let with_norm = |layer: &Layer| {
            let norm = layer.norm.is_some().then(|| <[_; 2]>::from(start.affine(layer)).map(vector));
            (layer.name.clone(), (layer.clone(), norm))
        };
        Self {
            fixed: Frozen::of(&fixed, &start),
            parameters: names.map(with_zero_velocity).collect(),
            trainable: trainable.iter().map(with_norm).collect(),
            start,
            learning_rate,
        }
    }

    /// Takes one step to reduce the sum of the losses that `losses` computes, and returns those losses.
    pub fn step(&mut self, losses: impl FnOnce(&dyn Layers) -> Tensor<1>) -> Result<Vec<f32>> {
        let tracked =
            self.parameters.iter().map(|(name, [values, _])| (name.clone(), values.clone().autodiff().require_grad()));
        let pass = Pass { trainer: self, tracked: tracked.collect() };
        let losses = losses(&pass);
        let mut all_gradients = losses.clone().sum().backward();
        let gradients: Vec<_> =
            pass.tracked.into_values().map(|values| values.grad_remove(&mut all_gradients)).collect();
        let losses = values(losses);
        ensure!(losses.iter().all(|loss| loss.is_finite()), "training diverged: the losses are {losses:?}");

        // The tensors are moved out of the map, so that nothing shares them and Burn updates them in place.
        let parameters: Vec<_> = std::mem::take(&mut self.parameters).into_iter().zip(gradients).collect();
        let updated = parameters.into_par_iter().with_max_len(1).map(|((name, [values, velocity]), gradient)| {
            let velocity = match gradient {
                Some(gradient) => velocity * MOMENTUM + gradient,
                None => velocity * MOMENTUM,
            };
            (name, [values - velocity.clone() * self.learning_rate, velocity])
        });
        self.parameters = updated.collect();
        Ok(losses)
    }

    pub fn weights(&self) -> Weights {
        self.part(0)
    }

    /// The weights, with each trained tensor replaced by its velocity. After the first step, that equals its gradient.
    pub fn velocities(&self) -> Weights {
        self.part(1)
    }

    fn part(&self, index: usize) -> Weights {
        let value = |(name, start): (&String, &Vec<f32>)| {
            (
                name.clone(),
                self.parameters.get(name).map_or_else(|| start.clone(), |state| values(state[index].clone())),
            )
        };
        Weights::new(self.start.layers.clone(), self.start.values.iter().map(value).collect())
    }

    /// Stores all that [`Sgd::resume`] needs, beyond the weights that training began with.
    pub fn store(&self, tensors: &mut Tensors) {
        for (name, state) in &self.parameters {
            for (index, tensor) in state.iter().enumerate() {
                tensors.put_floats(
                    &format!("{name}.{index}"),
                    &tensor.dims(),
                    &values(tensor.clone()),
                    Precision::Single,
                );
            }
        }
    }

    pub fn resume(&mut self, tensors: &Tensors) -> Result<()> {
        for (name, state) in &mut self.parameters {
            for (index, tensor) in state.iter_mut().enumerate() {
                *tensor = vector(tensors.floats(&format!("{name}.{index}"), &tensor.dims())?);
            }
        }
        Ok(())
    }
}

/// The network during one training step.
struct Pass<'a> {
    trainer: &'a Sgd,
    tracked: BTreeMap<String, Tensor<1>>,
}

impl Layers for Pass<'_> {
    fn has(&self, name: &str) -> bool {
        self.trainer.start.has(name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let Some((layer, norm)) = self.trainer.trainable.get(name) else {
            return self.trainer.fixed.run(name, input, residual, relu);
        };
        let weight = self.tracked[&layer.weight()].clone();
        let filters = match norm.clone().map(|norm| norm.map(Tensor::autodiff)) {
            None => Filters::new(weight, Some(self.tracked[&layer.bias()].clone())),
            Some([gain, shift]) => {
                let rows: Tensor<2> = weight.reshape([-1, layer.outputs as i32]);
                Filters::new((rows * gain.unsqueeze()).flatten(0, 1), Some(shift))
            }
        };
        ops::conv(layer, &filters, input.autodiff(), residual, relu)
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        if self.trainer.trainable.contains_key(name) {
            ops::max_pool(self.relu(name, input), pool)
        } else {
            self.trainer.fixed.relu_pooled(name, input, pool)
        }
    }
}

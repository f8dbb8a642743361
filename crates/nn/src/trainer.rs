//! Gradient descent with AdamW, in steps that can be stored and resumed exactly.

use std::{cell::RefCell, collections::BTreeMap};

use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use rayon::prelude::*;
use whyslide_kernels::AdamW;
use whyslide_store::{Precision, Tensors};

use crate::{
    Layer, Layers, Weights,
    ops::{self, Filters, Pool},
    tensor, values,
};

/// How far one batch moves a batch norm's running statistics.
const NORM_MOMENTUM: f32 = 0.02;
const WARM_UP_SHARE: f32 = 0.04;

/// A linear warm-up to `learning_rate`, then a cosine to zero.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub steps: usize,
    pub learning_rate: f32,
    /// The decoupled weight decay. It applies to filters, not to biases or batch norms.
    pub weight_decay: f32,
    /// The L2 penalty μ, in a loss term μ·Σw² over the filters. Unlike the decay, it passes through Adam's scaling.
    pub weight_penalty: f32,
}

impl Schedule {
    pub fn new(steps: usize, learning_rate: f32, weight_decay: f32) -> Self {
        Self { steps, learning_rate, weight_decay, weight_penalty: 0. }
    }

    fn rate(&self, step: usize) -> f32 {
        let progress = (step as f32 + 0.5) / self.steps as f32;
        self.learning_rate * (progress / WARM_UP_SHARE).min(1.) * (1. + (progress * std::f32::consts::PI).cos()) / 2.
    }
}

pub struct Trainer {
    layers: Vec<Layer>,
    /// Each trained tensor, with the two moments of its gradient.
    parameters: BTreeMap<String, [Tensor<1>; 3]>,
    /// The running means and variances of the batch norms.
    running: BTreeMap<String, Vec<f32>>,
    schedule: Schedule,
    done: usize,
}

impl Trainer {
    pub fn new(weights: Weights, schedule: Schedule) -> Self {
        let (running, parameters): (BTreeMap<_, _>, _) =
            weights.values.into_iter().partition(|(name, _)| name.contains(".running_"));
        let with_moments = |(name, values): (String, Vec<f32>)| {
            let len = values.len();
            (name, [values, vec![0.; len], vec![0.; len]].map(|values| tensor(values, [len])))
        };
        Self {
            layers: weights.layers,
            parameters: parameters.into_iter().map(with_moments).collect(),
            running,
            schedule,
            done: 0,
        }
    }

    pub fn steps_done(&self) -> usize {
        self.done
    }

    pub fn is_finished(&self) -> bool {
        self.done >= self.schedule.steps
    }

    /// Takes one step to reduce the scalar that `loss` computes, and returns that scalar.
    pub fn step(&mut self, loss: impl FnOnce(&dyn Layers) -> Tensor<1>) -> Result<f32> {
        let tracked =
            self.parameters.iter().map(|(name, [values, ..])| (name.clone(), values.clone().autodiff().require_grad()));
        let pass = Pass { layers: &self.layers, tracked: tracked.collect(), running: RefCell::new(&mut self.running) };
        let loss = loss(&pass);
        let mut all_gradients = loss.backward();
        let gradients: Vec<_> = pass
            .tracked
            .into_iter()
            .filter_map(|(name, values)| Some((name, values.grad_remove(&mut all_gradients)?)))
            .collect();
        let loss = values(loss)[0];
        ensure!(loss.is_finite(), "training diverged at step {}: the loss is {loss}", self.done);

        let learning_rate = self.schedule.rate(self.done);
        self.done += 1;
        // The tensors are moved out of the map, so that nothing shares them and they are updated in place.
        let take = |(name, gradient)| {
            (self.parameters.remove_entry(&name).expect("the gradient came from this tensor"), gradient)
        };
        let taken: Vec<_> = gradients.into_iter().map(take).collect();
        let penalty = self.schedule.weight_penalty;
        let update = |((name, state), gradient): ((String, [Tensor<1>; 3]), Tensor<1>)| {
            let is_filter = self.layers.iter().any(|layer| layer.weight() == name);
            let weight_decay = if is_filter { self.schedule.weight_decay } else { 0. };
            let gradient =
                if is_filter && penalty > 0. { gradient + state[0].clone() * (2. * penalty) } else { gradient };
            (name, ops::adamw(AdamW { step: self.done, learning_rate, weight_decay }, gradient, state))
        };
        let updated: Vec<_> = taken.into_par_iter().map(update).collect();
        self.parameters.extend(updated);
        Ok(loss)
    }

    pub fn weights(&self) -> Weights {
        let parameters = self.parameters.iter().map(|(name, [tensor, ..])| (name.clone(), values(tensor.clone())));
        Weights::new(self.layers.clone(), parameters.chain(self.running.clone()).collect())
    }

    /// Stores all that [`Trainer::resume`] needs, except the number of steps done.
    pub fn store(&self, tensors: &mut Tensors, prefix: &str) {
        self.weights().store(tensors, prefix, Precision::Single);
        for (name, [_, moments @ ..]) in &self.parameters {
            for (order, moment) in (1..).zip(moments) {
                let name = format!("{prefix}{name}.moment{order}");
                tensors.put_floats(&name, &moment.dims(), &values(moment.clone()), Precision::Single);
            }
        }
    }

    pub fn resume(&mut self, tensors: &Tensors, prefix: &str, done: usize) -> Result<()> {
        *self = Self { done, ..Self::new(Weights::load(self.layers.clone(), tensors, prefix)?, self.schedule) };
        for (name, [_, moments @ ..]) in &mut self.parameters {
            for (order, moment) in (1..).zip(moments) {
                *moment =
                    tensor(tensors.floats(&format!("{prefix}{name}.moment{order}"), &moment.dims())?, moment.dims());
            }
        }
        Ok(())
    }
}

/// The network during one training step.
struct Pass<'a> {
    layers: &'a [Layer],
    tracked: BTreeMap<String, Tensor<1>>,
    running: RefCell<&'a mut BTreeMap<String, Vec<f32>>>,
}

impl Pass<'_> {
    fn layer(&self, name: &str) -> &Layer {
        self.layers.iter().find(|layer| layer.name == name).expect("the network has this layer")
    }

    /// Convolves, calls `norm` with the result and the batch norm's scale and shift, and updates the running
    /// statistics.
    fn normalised(
        &self,
        layer: &Layer,
        input: Tensor<4>,
        norm: impl FnOnce(Tensor<4>, Tensor<1>, Tensor<1>) -> (Tensor<4>, Tensor<1>, Tensor<1>),
    ) -> Tensor<4> {
        let [scale, running_mean, running_variance] = layer.norm_tensors().expect("the layer has a batch norm");
        let [weight, scale, shift] = [layer.weight(), scale, layer.bias()].map(|name| self.tracked[&name].clone());
        let raw = ops::conv(layer, &Filters::new(weight, None), input.autodiff(), None, false);
        let (output, mean, variance) = norm(raw, scale, shift);
        self.update_running(&running_mean, mean);
        self.update_running(&running_variance, variance);
        output
    }

    fn update_running(&self, name: &str, batch: Tensor<1>) {
        let mut running = self.running.borrow_mut();
        for (running, value) in running.get_mut(name).into_iter().flatten().zip(values(batch)) {
            *running += NORM_MOMENTUM * (value - *running);
        }
    }
}

impl Layers for Pass<'_> {
    fn has(&self, name: &str) -> bool {
        self.layers.iter().any(|layer| layer.name == name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let layer = self.layer(name);
        if let Some(slope) = layer.slope().filter(|_| relu) {
            return ops::prelu(self.run(name, input, residual, false), self.tracked[&slope].clone());
        }
        if layer.norm.is_some() {
            return self
                .normalised(layer, input, |raw, scale, shift| ops::batch_norm(raw, scale, shift, residual, relu));
        }
        let filters = Filters::new(self.tracked[&layer.weight()].clone(), Some(self.tracked[&layer.bias()].clone()));
        ops::conv(layer, &filters, input.autodiff(), residual, relu)
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        let layer = self.layer(name);
        if layer.norm.is_none() || layer.parametric {
            return ops::max_pool(self.relu(name, input), pool);
        }
        self.normalised(layer, input, |raw, scale, shift| ops::batch_norm_pooled(raw, scale, shift, pool))
    }
}

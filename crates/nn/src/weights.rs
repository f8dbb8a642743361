//! A network's weights as plain vectors: initialising, loading and storing them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use rayon::prelude::*;
use whyslide_kernels::NORM_EPSILON;
use whyslide_store::{Precision, Tensors};

use crate::Layer;

/// In memory, filters are `[kernel, kernel, inputs, outputs]`. In files they have PyTorch's order.
#[derive(Clone)]
pub struct Weights {
    pub(crate) layers: Vec<Layer>,
    pub(crate) values: BTreeMap<String, Vec<f32>>,
    /// For each layer, the largest magnitude of each output channel. It is empty unless calibrated for int8.
    pub(crate) ranges: BTreeMap<String, Vec<f32>>,
}

fn stored_shape(layer: &Layer) -> [usize; 4] {
    [layer.outputs, layer.inputs, layer.kernel, layer.kernel]
}

/// Calls `visit` with each weight's index in memory and its index in a file.
fn for_each_index_pair(layer: &Layer, mut visit: impl FnMut(usize, usize)) {
    let taps = layer.kernel * layer.kernel;
    // Taking one cache line of outputs at a time keeps the accesses to both layouts local.
    for first in (0..layer.outputs).step_by(16) {
        for (input, tap) in (0..layer.inputs).flat_map(|input| (0..taps).map(move |tap| (input, tap))) {
            for output in first..layer.outputs.min(first + 16) {
                visit(
                    (tap * layer.inputs + input) * layer.outputs + output,
                    (output * layer.inputs + input) * taps + tap,
                );
            }
        }
    }
}

fn load_layer(layer: &Layer, tensors: &Tensors, prefix: &str) -> Result<Vec<(String, Vec<f32>)>> {
    let stored = tensors.floats(&format!("{prefix}{}", layer.weight()), &stored_shape(layer))?;
    let mut in_memory = vec![0.; stored.len()];
    for_each_index_pair(layer, |to, from| in_memory[to] = stored[from]);
    let mut values = vec![(layer.weight(), in_memory)];
    for (name, len) in layer.vectors() {
        let vector = tensors.floats(&format!("{prefix}{name}"), &[len])?;
        ensure!(!name.ends_with("running_var") || vector.iter().all(|&v| v >= 0.), "tensor {prefix}{name} is negative");
        values.push((name, vector));
    }
    Ok(values)
}

fn ranges_name(prefix: &str, layer: &str) -> String {
    format!("{prefix}{layer}.ranges")
}

/// A calibrated network has ranges for every layer with a batch norm, and any other network has none.
fn load_ranges(layers: &[Layer], tensors: &Tensors, prefix: &str) -> Result<BTreeMap<String, Vec<f32>>> {
    let is_calibrated = layers.iter().any(|layer| tensors.contains(&ranges_name(prefix, &layer.name)));
    let load = |layer: &Layer| {
        let name = ranges_name(prefix, &layer.name);
        let ranges = tensors.floats(&name, &[layer.outputs])?;
        ensure!(ranges.iter().all(|&range| range > 0.), "tensor {name} is not positive");
        Ok((layer.name.clone(), ranges))
    };
    layers.iter().filter(|layer| is_calibrated && layer.norm.is_some()).map(load).collect()
}

impl Weights {
    pub(crate) fn new(layers: Vec<Layer>, values: BTreeMap<String, Vec<f32>>) -> Self {
        Self { layers, values, ranges: BTreeMap::new() }
    }

    /// He (Kaiming) uniform initialisation, with batch norms that start as the identity.
    pub fn random(layers: Vec<Layer>, rng: &mut impl Rng) -> Self {
        let mut values = BTreeMap::new();
        for layer in &layers {
            let fan_in = layer.kernel * layer.kernel * layer.inputs;
            let bound = (6. / fan_in as f32).sqrt();
            values
                .insert(layer.weight(), (0..fan_in * layer.outputs).map(|_| rng.random_range(-bound..bound)).collect());
            values.insert(layer.bias(), vec![0.; layer.outputs]);
            values.extend(layer.slope().map(|name| (name, vec![0.25])));
            for (name, value) in layer.norm_tensors().into_iter().flatten().zip([1., 0., 1.]) {
                values.insert(name, vec![value; layer.outputs]);
            }
        }
        Self::new(layers, values)
    }

    pub fn load(layers: Vec<Layer>, tensors: &Tensors, prefix: &str) -> Result<Self> {
        let loaded: Vec<_> = layers.par_iter().map(|layer| load_layer(layer, tensors, prefix)).collect();
        let values = loaded.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        Ok(Self { ranges: load_ranges(&layers, tensors, prefix)?, layers, values })
    }

    /// `precision` applies to the filters. The small vectors stay in `f32`, since a variance may not fit in `f16`.
    pub fn store(&self, tensors: &mut Tensors, prefix: &str, precision: Precision) {
        for layer in &self.layers {
            let in_memory = &self.values[&layer.weight()];
            let mut stored = vec![0.; in_memory.len()];
            for_each_index_pair(layer, |from, to| stored[to] = in_memory[from]);
            tensors.put_floats(&format!("{prefix}{}", layer.weight()), &stored_shape(layer), &stored, precision);
            for (name, len) in layer.vectors() {
                tensors.put_floats(&format!("{prefix}{name}"), &[len], &self.values[&name], Precision::Single);
            }
        }
        for (layer, ranges) in &self.ranges {
            tensors.put_floats(&ranges_name(prefix, layer), &[ranges.len()], ranges, Precision::Single);
        }
    }

    /// The gain and the shift of each output channel, which stand for the layer's bias or its frozen batch norm.
    pub(crate) fn affine(&self, layer: &Layer) -> (Vec<f32>, Vec<f32>) {
        let bias = &self.values[&layer.bias()];
        let Some(names) = layer.norm_tensors() else { return (vec![1.; layer.outputs], bias.clone()) };
        let [scale, mean, variance] = names.map(|name| &self.values[&name]);
        let gain = |output: usize| scale[output] / (variance[output] + NORM_EPSILON).sqrt();
        (0..layer.outputs).map(|output| (gain(output), bias[output] - mean[output] * gain(output))).unzip()
    }

    /// Rescales batch norms that were trained with another ε, so that they compute the same with ours.
    pub fn convert_epsilon(&mut self, epsilon: f32) {
        for [scale, _, variance] in self.layers.clone().iter().filter_map(Layer::norm_tensors) {
            let variance = self.values[&variance].clone();
            for (scale, variance) in self.get_mut(&scale).iter_mut().zip(variance) {
                *scale *= ((variance + NORM_EPSILON) / (variance + epsilon)).sqrt();
            }
        }
    }

    /// Copies every tensor that `other` also has, such as those of a pretrained backbone.
    pub fn adopt(&mut self, mut other: Self) {
        for (name, values) in &mut self.values {
            if let Some(theirs) = other.values.remove(name) {
                *values = theirs;
            }
        }
    }

    pub fn has(&self, layer: &str) -> bool {
        self.layers.iter().any(|one| one.name == layer)
    }

    /// The named tensor, such as `head.bias`.
    pub fn get_mut(&mut self, name: &str) -> &mut [f32] {
        self.values.get_mut(name).unwrap_or_else(|| panic!("the network has no tensor {name}"))
    }

    /// Rescales the filters of each layer with a batch norm to the norm of freshly initialised ones, and the running
    /// statistics to match. The network computes the same as before, but one learning rate then suits every layer,
    /// however it was pretrained.
    pub fn standardised(mut self) -> Self {
        for layer in self.layers.clone() {
            let Some([_, mean, variance]) = layer.norm_tensors() else { continue };
            let squares: f32 = self.values[&layer.weight()].iter().map(|weight| weight * weight).sum();
            let factor = (2. * layer.outputs as f32 / squares.max(f32::MIN_POSITIVE)).sqrt();
            for (name, factor) in [(layer.weight(), factor), (mean, factor), (variance, factor * factor)] {
                self.get_mut(&name).iter_mut().for_each(|value| *value *= factor);
            }
        }
        self
    }
}

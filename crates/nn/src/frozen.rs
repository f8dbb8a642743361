//! Networks prepared for inference.

use std::collections::HashMap;

use burn::tensor::Tensor;
use rayon::prelude::*;

use crate::{
    Images, Layer, Layers, Weights,
    int8::{QuantizedNet, supports_int8},
    ops::{self, Filters, Pool},
    resnet, tensor,
};

/// A network ready for inference: each batch norm is folded into its convolution.
pub struct Frozen {
    /// Each layer, its folded filters, and its slope if it has a PReLU.
    layers: HashMap<String, (Layer, Filters, Option<Tensor<1>>)>,
    quantized: Option<QuantizedNet>,
}

impl Frozen {
    pub fn new(weights: &Weights) -> Self {
        Self::of(&weights.layers, weights)
    }

    /// Freezes only the given layers of `weights`.
    pub(crate) fn of(layers: &[Layer], weights: &Weights) -> Self {
        let slope = |layer: &Layer| layer.slope().map(|name| tensor(weights.values[&name].clone(), [1]));
        let freeze =
            |layer: &Layer| (layer.name.clone(), (layer.clone(), fold_batch_norm(layer, weights), slope(layer)));
        let layers: HashMap<_, _> = layers.par_iter().map(freeze).collect();
        let quantized = (!weights.ranges.is_empty() && supports_int8()).then(|| {
            let mut net = QuantizedNet::default();
            for (name, (layer, filters, _)) in &layers {
                if let Some(ranges) = weights.ranges.get(name) {
                    net.insert(layer.clone(), filters.clone(), ranges.clone());
                }
            }
            net
        });
        Self { layers, quantized }
    }

    pub fn is_quantized(&self) -> bool {
        self.quantized.is_some()
    }

    /// Runs [`resnet::forward`]. It uses int8 if the weights are [calibrated](Weights::with_ranges) and the processor
    /// supports it.
    pub fn resnet(&self, images: Images) -> Tensor<4> {
        match &self.quantized {
            Some(quantized) => quantized.resnet(images),
            None => resnet::forward(self, images.batch()),
        }
    }
}

fn fold_batch_norm(layer: &Layer, weights: &Weights) -> Filters {
    let mut weight = weights.values[&layer.weight()].clone();
    let (gain, bias) = weights.affine(layer);
    for row in weight.chunks_exact_mut(layer.outputs) {
        row.iter_mut().zip(&gain).for_each(|(weight, gain)| *weight *= gain);
    }
    let len = weight.len();
    Filters::new(tensor(weight, [len]), Some(tensor(bias, [layer.outputs])))
}

impl Layers for Frozen {
    fn has(&self, name: &str) -> bool {
        self.layers.contains_key(name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let (layer, filters, slope) = &self.layers[name];
        let output = ops::conv(layer, filters, input, residual, relu && !layer.parametric);
        match slope {
            Some(slope) if relu => ops::prelu(output, slope.clone()),
            _ => output,
        }
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        match &self.layers[name] {
            (layer, filters, None) => ops::conv_pooled(layer, filters, input, pool),
            _ => ops::max_pool(self.relu(name, input), pool),
        }
    }
}

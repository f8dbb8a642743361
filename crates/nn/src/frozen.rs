use std::collections::HashMap;

use burn::tensor::Tensor;
use whyslide_kernels::NORM_EPSILON;

use crate::{
    Layer, Layers, Weights,
    ops::{self, Filters, Pool},
    tensor,
};

/// A network ready for inference: each batch norm is folded into its convolution.
pub struct Frozen(HashMap<String, (Layer, Filters, Option<Tensor<1>>)>);

impl Frozen {
    pub fn new(weights: &Weights) -> Self {
        let slope = |layer: &Layer| layer.slope().map(|name| tensor(weights.values[&name].clone(), [1]));
        Self(
            weights
                .layers
                .iter()
                .map(|layer| (layer.name.clone(), (layer.clone(), fold(layer, weights), slope(layer))))
                .collect(),
        )
    }
}

fn fold(layer: &Layer, weights: &Weights) -> Filters {
    let (mut weight, mut bias) = (weights.values[&layer.weight()].clone(), weights.values[&layer.bias()].clone());
    if let Some(names) = layer.norm_tensors() {
        let [scale, mean, variance] = names.map(|name| &weights.values[&name]);
        let gain: Vec<f32> =
            scale.iter().zip(variance).map(|(scale, variance)| scale / (variance + NORM_EPSILON).sqrt()).collect();
        for row in weight.chunks_exact_mut(layer.outputs) {
            row.iter_mut().zip(&gain).for_each(|(weight, gain)| *weight *= gain);
        }
        bias.iter_mut().zip(mean.iter().zip(&gain)).for_each(|(bias, (mean, gain))| *bias -= mean * gain);
    }
    let len = weight.len();
    Filters::new(tensor(weight, [len]), Some(tensor(bias, [layer.outputs])))
}

impl Layers for Frozen {
    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let (layer, filters, slope) = &self.0[name];
        let output = ops::conv(layer, filters, input, residual, relu && !layer.parametric);
        slope.iter().filter(|_| relu).cloned().fold(output, ops::prelu)
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        match &self.0[name] {
            (layer, filters, None) => ops::conv_pooled(layer, filters, input, pool),
            _ => ops::max_pool(self.relu(name, input), pool),
        }
    }
}

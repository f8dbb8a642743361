use std::collections::HashMap;

use burn::tensor::Tensor;
use rayon::prelude::*;

use crate::{
    Images, Layer, Layers, Weights,
    in_bytes::Rounded,
    ops::{self, Filters, Pool},
    resnet, tensor,
};

/// A network ready for inference: each batch norm is folded into its convolution.
pub struct Frozen {
    /// With the slope of a PReLU.
    layers: HashMap<String, (Layer, Filters, Option<Tensor<1>>)>,
    rounded: Option<Rounded>,
}

impl Frozen {
    pub fn new(weights: &Weights) -> Self {
        Self::of(&weights.layers, weights)
    }

    /// Only some of the layers.
    pub(crate) fn of(layers: &[Layer], weights: &Weights) -> Self {
        let slope = |layer: &Layer| layer.slope().map(|name| tensor(weights.values[&name].clone(), [1]));
        let freeze = |layer: &Layer| (layer.name.clone(), (layer.clone(), fold(layer, weights), slope(layer)));
        Self { layers: layers.par_iter().map(freeze).collect(), rounded: Rounded::of(weights) }
    }

    pub fn is_quantized(&self) -> bool {
        self.rounded.is_some()
    }

    pub(crate) fn folded(&self, name: &str) -> (&Layer, &Filters) {
        let (layer, filters, _) = &self.layers[name];
        (layer, filters)
    }

    /// [`resnet::forward`], in bytes where the weights have [ranges](Weights::with_ranges) and that is faster.
    pub fn resnet(&self, images: Images) -> Tensor<4> {
        match &self.rounded {
            Some(rounded) => rounded.resnet(self, images),
            None => resnet::forward(self, images.batch()),
        }
    }
}

fn fold(layer: &Layer, weights: &Weights) -> Filters {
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
        slope.iter().filter(|_| relu).cloned().fold(output, ops::prelu)
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        match &self.layers[name] {
            (layer, filters, None) => ops::conv_pooled(layer, filters, input, pool),
            _ => ops::max_pool(self.relu(name, input), pool),
        }
    }
}

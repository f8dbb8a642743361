//! A layer's weights as the operations take them.

use burn::tensor::Tensor;

use crate::extension::PackedOnce;

/// A layer's filters, flattened from `[kernel, kernel, inputs, outputs]`, and its bias.
#[derive(Clone)]
pub struct Filters {
    pub(crate) weight: Tensor<1>,
    pub(crate) bias: Option<Tensor<1>>,
    pub(crate) packed: PackedOnce,
}

impl Filters {
    pub fn new(weight: Tensor<1>, bias: Option<Tensor<1>>) -> Self {
        Self { weight, bias, packed: PackedOnce::default() }
    }
}

//! Measures the range of every activation, from which int8 inference takes its scales.

use std::{cell::RefCell, collections::BTreeMap};

use burn::tensor::Tensor;

use crate::{Frozen, Layers, Weights, ops::Pool, resnet, values};

/// A channel that was nearly silent during calibration still gets this share of its layer's widest range.
const LEAST_RANGE: f32 = 0.1;

/// Ranges are widened by this factor. The strongest activations are those of mitoses, so clipping them costs far more
/// accuracy than a coarser scale does.
const HEADROOM: f32 = 1.1;

/// Runs a network in `f32`, and records the largest magnitude in each channel of each layer.
struct Calibrator {
    net: Frozen,
    largest: RefCell<BTreeMap<String, Vec<f32>>>,
}

impl Layers for Calibrator {
    fn has(&self, name: &str) -> bool {
        self.net.has(name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let output = self.net.run(name, input, residual, relu);
        let mut largest = self.largest.borrow_mut();
        let largest = largest.entry(name.into()).or_insert_with(|| vec![0.; output.dims()[3]]);
        for pixel in values(output.clone()).chunks_exact(largest.len()) {
            largest.iter_mut().zip(pixel).for_each(|(most, value)| *most = most.max(value.abs()));
        }
        output
    }

    fn relu_pooled(&self, name: &str, input: Tensor<4>, pool: Pool) -> Tensor<4> {
        crate::ops::max_pool(self.relu(name, input), pool)
    }
}

impl Weights {
    /// Calibrates a ResNet-18 for int8, on batches like those that it will be run on.
    pub fn with_ranges(self, batches: impl Iterator<Item = Tensor<4>>) -> Self {
        let calibrator = Calibrator { net: Frozen::new(&self), largest: RefCell::default() };
        for images in batches {
            resnet::forward(&calibrator, images);
        }
        let mut ranges = calibrator.largest.into_inner();
        for ranges in ranges.values_mut() {
            let least = ranges.iter().fold(1e-6f32, |most, &range| most.max(range)) * LEAST_RANGE;
            ranges.iter_mut().for_each(|range| *range = range.max(least) * HEADROOM);
        }
        Self { ranges, ..self }
    }

    /// Whether the network has been calibrated for int8.
    pub fn has_ranges(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// The same network without its calibration, so that it runs in `f32`.
    pub fn without_ranges(self) -> Self {
        Self { ranges: BTreeMap::new(), ..self }
    }
}

//! Runs a frozen ResNet in 8-bit integers, at about twice the speed. Every channel has its own step, which comes from
//! the largest value that it took on samples of the training data.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::OnceLock};

use burn::tensor::Tensor;
use whyslide_kernels::{ByteFilters, ByteMaps, Levels, Window, has_byte_products};

use crate::{Frozen, Images, Layer, Layers, Weights, device::is_gpu, ops::Pool, resnet, tensor, values};

/// A channel that was nearly silent on the samples still gets this share of its layer's widest range.
const LEAST_RANGE: f32 = 0.1;

/// The strongest responses are those to mitoses, so cutting them off costs far more than a coarser step.
const HEADROOM: f32 = 1.1;

/// Whether networks that know their ranges run in bytes. `WHYSLIDE_PRECISION=f32` keeps them in floats.
pub fn supports_int8() -> bool {
    has_byte_products() && !is_gpu() && std::env::var_os("WHYSLIDE_PRECISION").is_none_or(|name| name != "f32")
}

/// For each layer, its ranges, and its filters once the levels of its input are known.
pub(crate) struct Rounded(BTreeMap<String, (Vec<f32>, OnceLock<ByteFilters>)>);

impl Rounded {
    pub fn of(weights: &Weights) -> Option<Self> {
        let layers = weights.ranges.iter().map(|(name, ranges)| (name.clone(), (ranges.clone(), OnceLock::new())));
        (weights.has_ranges() && supports_int8()).then(|| Self(layers.collect()))
    }

    pub fn resnet(&self, net: &Frozen, images: Images) -> Tensor<4> {
        let Images { pixels, normalisation: crate::Normalisation { mean, deviation }, .. } = images;
        let levels = [0, 1, 2].map(|channel| Levels { zero: mean[channel], step: deviation[channel].recip() });
        let input = ByteMaps::new(pixels, images.shape(), resnet::stem_layer("").padding, levels.into());
        let maps = resnet::forward(&InBytes { net, rounded: self }, Rc::new(input));
        tensor(maps.floats(), maps.shape())
    }
}

struct InBytes<'a> {
    net: &'a Frozen,
    rounded: &'a Rounded,
}

impl Layers<Rc<ByteMaps>> for InBytes<'_> {
    fn has(&self, name: &str) -> bool {
        self.net.has(name)
    }

    fn run(&self, name: &str, input: Rc<ByteMaps>, residual: Option<Rc<ByteMaps>>, relu: bool) -> Rc<ByteMaps> {
        let ((Layer { kernel, stride, padding, .. }, filters), (ranges, rounded)) =
            (self.net.folded(name), &self.rounded.0[name]);
        let rounded = rounded.get_or_init(|| {
            let (weights, bias) =
                (values(filters.weight.clone()), filters.bias.clone().map(values).unwrap_or_default());
            let result = ranges.iter().map(|&most| Levels::reaching(most, relu)).collect();
            ByteFilters::new(&weights, &bias, input.levels(), residual.as_deref().map(ByteMaps::levels), result)
        });
        input.conv(Window::new(input.shape(), *kernel, *stride, *padding), rounded, residual.as_deref()).into()
    }

    fn relu_pooled(&self, name: &str, input: Rc<ByteMaps>, pool: Pool) -> Rc<ByteMaps> {
        let maps = self.relu(name, input);
        maps.max_pool(pool.over(maps.shape())).into()
    }
}

/// Notes the largest size of each channel of each layer.
struct Gauge {
    net: Frozen,
    largest: RefCell<BTreeMap<String, Vec<f32>>>,
}

impl Layers for Gauge {
    fn has(&self, name: &str) -> bool {
        self.net.has(name)
    }

    fn run(&self, name: &str, input: Tensor<4>, residual: Option<Tensor<4>>, relu: bool) -> Tensor<4> {
        let (output, mut largest) = (self.net.run(name, input, residual, relu), self.largest.borrow_mut());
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
    /// Measures the ranges of a ResNet-18 on batches like those that it will meet.
    pub fn with_ranges(self, batches: impl Iterator<Item = Tensor<4>>) -> Self {
        let gauge = Gauge { net: Frozen::new(&self), largest: RefCell::default() };
        batches.for_each(|images| drop(resnet::forward(&gauge, images)));
        let mut ranges = gauge.largest.into_inner();
        for ranges in ranges.values_mut() {
            let least = ranges.iter().fold(1e-6f32, |most, &range| most.max(range)) * LEAST_RANGE;
            ranges.iter_mut().for_each(|range| *range = range.max(least) * HEADROOM);
        }
        Self { ranges, ..self }
    }

    pub fn has_ranges(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// The same network, held to floats.
    pub fn without_ranges(self) -> Self {
        Self { ranges: BTreeMap::new(), ..self }
    }
}

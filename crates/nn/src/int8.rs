//! Runs a frozen ResNet in 8-bit integers, at about twice the speed of `f32`. Every channel has its own scale, which
//! comes from the largest value that it took during calibration.

use std::{collections::HashMap, rc::Rc, sync::OnceLock};

use burn::tensor::Tensor;
use whyslide_kernels::{Quantization, QuantizedFilters, QuantizedMaps, Window, has_vnni};

use crate::{
    Images, Layer, Layers, Normalisation, device::is_gpu, filters::Filters, layer::Pool, resnet, tensor, values,
};

/// Whether calibrated networks run in int8. `WHYSLIDE_PRECISION=f32` keeps them in `f32`.
pub fn supports_int8() -> bool {
    has_vnni() && !is_gpu() && std::env::var_os("WHYSLIDE_PRECISION").is_none_or(|name| name != "f32")
}

struct QuantizedLayer {
    layer: Layer,
    filters: Filters,
    /// The calibrated range of each output channel.
    ranges: Vec<f32>,
    /// These are made on first use, because they depend on how the layer's input is quantized.
    quantized: OnceLock<QuantizedFilters>,
}

#[derive(Default)]
pub(crate) struct QuantizedNet(HashMap<String, QuantizedLayer>);

impl QuantizedNet {
    /// Adds a layer whose batch norm is already folded into `filters`.
    pub fn insert(&mut self, layer: Layer, filters: Filters, ranges: Vec<f32>) {
        self.0.insert(layer.name.clone(), QuantizedLayer { layer, filters, ranges, quantized: OnceLock::new() });
    }

    pub fn resnet(&self, images: Images) -> Tensor<4> {
        // 8-bit pixels are already quantized: the normalisation gives their zero point and scale.
        let Normalisation { mean, deviation } = images.normalisation;
        let quantization =
            [0, 1, 2].map(|channel| Quantization { zero_point: mean[channel], scale: deviation[channel].recip() });
        let input =
            QuantizedMaps::new(images.pixels, images.shape(), resnet::stem_layer("").padding, quantization.into());
        let maps = resnet::forward(self, Rc::new(input));
        tensor(maps.dequantize(), maps.shape())
    }
}

type Maps = Rc<QuantizedMaps>;

impl Layers<Maps> for QuantizedNet {
    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn run(&self, name: &str, input: Maps, residual: Option<Maps>, relu: bool) -> Maps {
        let QuantizedLayer { layer, filters, ranges, quantized } = &self.0[name];
        let residual = residual.as_deref();
        let quantized = quantized.get_or_init(|| {
            let weights = values(filters.weight.clone());
            let bias = filters.bias.clone().map(values).unwrap_or_default();
            let result = ranges.iter().map(|&range| Quantization::from_range(range, relu)).collect();
            QuantizedFilters::new(
                &weights,
                &bias,
                input.quantization(),
                residual.map(QuantizedMaps::quantization),
                result,
            )
        });
        input.conv(Window::new(input.shape(), layer.kernel, layer.stride, layer.padding), quantized, residual).into()
    }

    fn relu_pooled(&self, name: &str, input: Maps, pool: Pool) -> Maps {
        let maps = self.relu(name, input);
        maps.max_pool(pool.over(maps.shape())).into()
    }
}

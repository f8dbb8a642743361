//! ResNet-50, with torchvision's names after a prefix.

use burn::tensor::Tensor;

use crate::{
    Layer, Layers,
    resnet::{STEM_POOL, downsamples, stem_layer},
};

/// The number of blocks in each stage.
const BLOCKS: [usize; 4] = [3, 4, 6, 3];

/// The number of output channels of a stage (1 to 4).
pub const fn channels(stage: usize) -> usize {
    128 << stage
}

pub fn layers(prefix: &str) -> Vec<Layer> {
    let mut layers = vec![stem_layer(prefix)];
    let mut inputs = 64;
    for (stage, block) in (1..).zip(BLOCKS).flat_map(|(stage, count)| (0..count).map(move |block| (stage, block))) {
        let outputs = channels(stage);
        let stride = if downsamples(stage, block) { 2 } else { 1 };
        let name = |part: &str| format!("{prefix}layer{stage}.{block}.{part}");
        layers.extend([
            Layer::new(name("conv1"), inputs, outputs / 4, 1).with_norm(name("bn1")),
            Layer::new(name("conv2"), outputs / 4, outputs / 4, 3).with_stride(stride).with_norm(name("bn2")),
            Layer::new(name("conv3"), outputs / 4, outputs, 1).with_norm(name("bn3")),
        ]);
        let shortcut = Layer::new(name("downsample.0"), inputs, outputs, 1).with_stride(stride);
        layers.extend((block == 0).then(|| shortcut.with_norm(name("downsample.1"))));
        inputs = outputs;
    }
    layers
}

/// The output of each stage.
pub fn forward(net: &dyn Layers, prefix: &str, images: Tensor<4>) -> [Tensor<4>; 4] {
    let mut maps = net.relu_pooled(&format!("{prefix}conv1"), images, STEM_POOL);
    [1, 2, 3, 4].map(|stage| {
        for block in 0..BLOCKS[stage - 1] {
            let name = |part: &str| format!("{prefix}layer{stage}.{block}.{part}");
            let narrow = net.relu(&name("conv2"), net.relu(&name("conv1"), maps.clone()));
            let shortcut = if block == 0 { net.linear(&name("downsample.0"), maps.clone()) } else { maps.clone() };
            maps = net.run(&name("conv3"), narrow, Some(shortcut), true);
        }
        maps.clone()
    })
}

//! ResNet-18 with torchvision's names. It can be cut after any of its four stages, and to one block in each stage.

use burn::tensor::Tensor;

use crate::{Layer, Layers, ops::Pool};

/// The number of output channels of a stage (1 to 4).
pub const fn channels(stage: usize) -> usize {
    32 << stage
}

pub(crate) const STEM_POOL: Pool = Pool { kernel: 3, stride: 2, padding: 1 };

pub(crate) fn stem_layer(prefix: &str) -> Layer {
    Layer::new(format!("{prefix}conv1"), 3, 64, 7).with_stride(2).with_norm(format!("{prefix}bn1"))
}

/// The number of blocks in each stage of the full network.
pub const BLOCKS: usize = 2;
/// This layer exists only if the network has two blocks in each stage.
pub const SECOND_BLOCK: &str = "layer1.1.conv1";

pub fn layers(stages: usize, blocks: usize) -> Vec<Layer> {
    let mut layers = vec![stem_layer("")];
    for (stage, block) in block_indices(stages, blocks) {
        let name = format!("layer{stage}.{block}");
        let outputs = channels(stage);
        let (inputs, stride) = if downsamples(stage, block) { (outputs / 2, 2) } else { (outputs, 1) };
        let layer = |conv: &str, norm: &str, inputs, kernel| {
            Layer::new(format!("{name}.{conv}"), inputs, outputs, kernel).with_norm(format!("{name}.{norm}"))
        };
        layers.extend([layer("conv1", "bn1", inputs, 3).with_stride(stride), layer("conv2", "bn2", outputs, 3)]);
        layers
            .extend(downsamples(stage, block).then(|| layer("downsample.0", "downsample.1", inputs, 1).with_stride(2)));
    }
    layers
}

/// Runs all the stages and blocks that the network has.
pub fn forward<Maps: Clone>(net: &dyn Layers<Maps>, images: Maps) -> Maps {
    let stem = net.relu_pooled("conv1", images, STEM_POOL);
    let blocks = block_indices(4, BLOCKS).filter(|(stage, block)| net.has(&format!("layer{stage}.{block}.conv1")));
    blocks.fold(stem, |input, (stage, block)| {
        let name = |layer: &str| format!("layer{stage}.{block}.{layer}");
        let shortcut =
            if downsamples(stage, block) { net.linear(&name("downsample.0"), input.clone()) } else { input.clone() };
        net.run(&name("conv2"), net.relu(&name("conv1"), input), Some(shortcut), true)
    })
}

/// Averages each image's maps, giving `[batch, 1, 1, channels]`.
pub fn global_average_pool(maps: Tensor<4>) -> Tensor<4> {
    let [batch, height, width, channels] = maps.dims();
    maps.reshape([batch, height * width, channels]).mean_dim(1).reshape([batch, 1, 1, channels])
}

/// The stage and number of each block.
fn block_indices(stages: usize, blocks: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..=stages).flat_map(move |stage| (0..blocks).map(move |block| (stage, block)))
}

/// Whether the block halves the width and height.
pub(crate) fn downsamples(stage: usize, block: usize) -> bool {
    stage > 1 && block == 0
}

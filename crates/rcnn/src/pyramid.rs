//! The backbone and its feature pyramid (Lin et al.).

use whyslide_nn::{
    Layer, Layers, Tensor,
    ops::{self, Blend, Pool},
    resnet50,
};

pub(crate) const BODY: &str = "backbone.body.";
pub(crate) const CHANNELS: usize = 256;
pub(crate) const LEVELS: usize = 5;

fn lateral(level: usize) -> String {
    format!("backbone.fpn.inner_blocks.{level}.0")
}

fn smoothing(level: usize) -> String {
    format!("backbone.fpn.layer_blocks.{level}.0")
}

pub(crate) fn layers() -> Vec<Layer> {
    let level = |level| {
        [
            Layer::new(lateral(level), resnet50::channels(level + 1), CHANNELS, 1),
            Layer::new(smoothing(level), CHANNELS, CHANNELS, 3),
        ]
    };
    (0..LEVELS - 1).flat_map(level).collect()
}

/// Square maps at strides of 4, 8, 16, 32 and 64.
pub(crate) struct Pyramid {
    pub maps: Vec<Tensor<4>>,
    pub images: usize,
    /// The side of the padded input.
    pub side: usize,
}

impl Pyramid {
    pub fn of(net: &dyn Layers, images: Tensor<4>) -> Self {
        let [count, side, ..] = images.dims();
        let mut maps = Vec::new();
        let mut above = None;
        for (level, stage) in resnet50::forward(net, BODY, images).into_iter().enumerate().rev() {
            let merged = net.run(&lateral(level), stage, above.map(upsampled), false);
            maps.insert(0, net.linear(&smoothing(level), merged.clone()));
            above = Some(merged);
        }
        maps.push(ops::max_pool(maps[LEVELS - 2].clone(), Pool { kernel: 1, stride: 2, padding: 0 }));
        Self { maps, images: count, side }
    }

    /// The side of a level's map.
    pub fn cells(&self, level: usize) -> usize {
        self.maps[level].dims()[1]
    }

    /// Applies `blend` to a level's cells, numbered row by row across the batch. The result has a row for each of the
    /// blend's.
    pub fn blend(&self, level: usize, blend: Blend) -> Tensor<2> {
        ops::blend(self.maps[level].clone().flatten(0, 2), blend)
    }
}

/// Nearest-neighbour upsampling to twice the size.
fn upsampled(maps: Tensor<4>) -> Tensor<4> {
    let [count, side, ..] = maps.dims();
    let mut blend = Blend::default();
    for (row, x) in (0..2 * count * side).flat_map(|row| (0..2 * side).map(move |x| (row, x))) {
        blend.push_row([(row / 2 * side + x / 2, 1.)]);
    }
    ops::blend(maps.flatten(0, 2), blend).reshape([count, 2 * side, 2 * side, CHANNELS])
}

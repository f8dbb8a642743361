//! The region proposal network: it scores anchors, and proposes boxes to the second stage.

use rayon::prelude::*;
use whyslide_nn::{Layer, Layers, Tensor, ops::Blend, values};

use crate::{
    Rect,
    boxes::{BoxCoder, NmsBox, nms},
    pyramid::{CHANNELS, LEVELS, Pyramid},
};

/// The number of proposals kept from each level, and again from all levels together.
pub(crate) const IN_DETECTION: usize = 1000;
pub(crate) const IN_TRAINING: usize = 2000;
pub(crate) const CODER: BoxCoder = BoxCoder { shift: 1., growth: 1. };
/// Height over width of each cell's anchors.
const RATIOS: [f32; SHAPES] = [0.5, 1., 2.];
pub(crate) const SHAPES: usize = 3;
const OVERLAP: f32 = 0.7;

const HIDDEN: &str = "rpn.head.conv.0.0";
const LOGITS: &str = "rpn.head.cls_logits";
const OFFSETS: &str = "rpn.head.bbox_pred";

pub(crate) fn layers() -> Vec<Layer> {
    vec![
        Layer::new(HIDDEN, CHANNELS, CHANNELS, 3),
        Layer::new(LOGITS, CHANNELS, SHAPES, 1),
        Layer::new(OFFSETS, CHANNELS, 4 * SHAPES, 1),
    ]
}

/// An anchor's pyramid level, and its index there, which counts by row, column and shape.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub level: usize,
    pub index: usize,
}

/// Gives the box of each anchor of a level.
pub(crate) fn anchors(pyramid: &Pyramid, level: usize) -> impl Fn(usize) -> Rect + use<> {
    let cells = pyramid.cells(level);
    let size = (32 << level) as f32;
    let stride = pyramid.side / cells;
    let shapes =
        RATIOS.map(|ratio| Rect(Rect::around([0.; 2], [size / ratio.sqrt(), size * ratio.sqrt()]).0.map(f32::round)));
    move |index| {
        shapes[index % SHAPES].moved([index / SHAPES % cells, index / SHAPES / cells].map(|at| (at * stride) as f32))
    }
}

fn predict(net: &dyn Layers, hidden: Tensor<4>) -> [Tensor<4>; 2] {
    [net.linear(LOGITS, hidden.clone()), net.linear(OFFSETS, hidden)]
}

/// For each image, the best `most` proposals, clipped to a square of `side`.
pub(crate) fn propose(net: &dyn Layers, pyramid: &Pyramid, side: f32, most: usize) -> Vec<Vec<Rect>> {
    let predictions: Vec<_> =
        pyramid.maps.iter().map(|map| predict(net, net.relu(HIDDEN, map.clone().detach())).map(values)).collect();
    let anchors: Vec<_> = (0..LEVELS).map(|level| anchors(pyramid, level)).collect();
    let of_level = |image: usize, level: usize| {
        let [logits, offsets] = predictions[level]
            .each_ref()
            .map(|all| &all[image * all.len() / pyramid.images..][..all.len() / pyramid.images]);
        let mut best: Vec<(f32, u32)> = logits.iter().copied().zip(0..).collect();
        if best.len() > most {
            best.select_nth_unstable_by(most, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            best.truncate(most);
        }
        let nms_box = |(score, index): (f32, u32)| {
            let index = index as usize;
            let rect = CODER.decode(anchors[level](index), &offsets[4 * index..]).clipped(side, 1e-3)?;
            Some(NmsBox { rect, score, group: level, index })
        };
        best.into_iter().filter_map(nms_box).collect::<Vec<_>>()
    };
    let of_image = |image| {
        let boxes = (0..LEVELS).flat_map(|level| of_level(image, level)).collect();
        nms(boxes, OVERLAP, most).into_iter().map(|one| one.rect).collect()
    };
    (0..pyramid.images).into_par_iter().map(of_image).collect()
}

/// The logits and offsets of all shapes at the cells of the `chosen` anchors. Each comes with the index of its image,
/// and they are sorted by level. The loss reads few cells, so computing only those saves two full convolutions in the
/// backward pass.
pub(crate) fn predict_at(net: &dyn Layers, pyramid: &Pyramid, chosen: &[(usize, Anchor)]) -> [Tensor<2>; 2] {
    let windows = chosen.chunk_by(|a, b| a.1.level == b.1.level).map(|chosen| {
        let level = chosen[0].1.level;
        let mut blend = Blend::default();
        let cells = pyramid.cells(level);
        for (&(image, Anchor { index, .. }), tap) in chosen.iter().flat_map(|one| (0..9).map(move |tap| (one, tap))) {
            let [y, x] =
                [index / SHAPES / cells + tap / 3, index / SHAPES % cells + tap % 3].map(|at| at.wrapping_sub(1));
            blend.push_row((y < cells && x < cells).then(|| ((image * cells + y) * cells + x, 1.)));
        }
        pyramid.blend(level, blend)
    });
    let hidden = net.relu(HIDDEN, Tensor::cat(windows.collect(), 0).reshape([chosen.len(), 3, 3, CHANNELS]));
    predict(net, hidden.narrow(1, 1, 1).narrow(2, 1, 1)).map(|output| output.flatten(1, 3))
}

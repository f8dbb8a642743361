//! The second stage: RoIAlign, the box head, and the step from its output to detections.

use whyslide_nn::{Layer, Layers, Tensor, ops::Blend, rows, values};

use crate::{
    Rect,
    boxes::{BoxCoder, NmsBox, nms},
    pyramid::{CHANNELS, Pyramid},
    transform::neighbours,
};

/// The width of fc7.
pub const FEATURES: usize = 1024;
pub(crate) const CODER: BoxCoder = BoxCoder { shift: 10., growth: 5. };
/// A box is pooled to this many bins a side, each the mean of two by two samples.
const BINS: usize = 7;
const LOWEST_SCORE: f32 = 0.05;
const OVERLAP: f32 = 0.5;
const MOST_DETECTIONS: usize = 100;

const FC6: &str = "roi_heads.box_head.fc6";
const FC7: &str = "roi_heads.box_head.fc7";
pub(crate) const LOGITS: &str = "roi_heads.box_predictor.cls_score";
const OFFSETS: &str = "roi_heads.box_predictor.bbox_pred";

pub(crate) fn layers(classes: usize) -> Vec<Layer> {
    vec![
        Layer::new(FC6, CHANNELS, FEATURES, BINS).unpadded(),
        Layer::new(FC7, FEATURES, FEATURES, 1),
        Layer::new(LOGITS, FEATURES, classes, 1),
        Layer::new(OFFSETS, FEATURES, 4 * classes, 1),
    ]
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoredBox {
    pub rect: Rect,
    pub score: f32,
    /// fc7's output for the proposal that it came from.
    pub features: Vec<f32>,
}

/// The pyramid level that a box is pooled from (equation 1 of Lin et al.). A box of 224 px gets the one at stride 16.
fn level_of(rect: Rect) -> usize {
    (4. + (rect.area().sqrt() / 224.).log2() + 1e-6).floor().clamp(2., 5.) as usize - 2
}

/// For each bin along one axis of a map, the cells that it reads with their weights, and how many those are.
fn bins(from: f32, to: f32, cells: usize) -> [([(usize, f32); 4], usize); BINS] {
    let size = (to - from).max(1.) / BINS as f32;
    std::array::from_fn(|bin| {
        let mut taps = [(0, 0.); 4];
        let mut count = 0;
        let samples = [0.25, 0.75].map(|within| from + bin as f32 * size + within * size);
        let inside = samples.into_iter().filter(|at| (-1.0..=cells as f32).contains(at));
        for (cell, weight) in inside.flat_map(|at| neighbours(at, cells)) {
            // The two samples usually share a cell, which is then read only once.
            let place = taps[..count].iter().position(|tap| tap.0 == cell).unwrap_or(count);
            (taps[place], count) = ((cell, taps[place].1 + weight / 2.), count.max(place + 1));
        }
        (taps, count)
    })
}

/// RoIAlign for boxes of one level. Each box comes with the index of its image.
fn roi_align(pyramid: &Pyramid, level: usize, rects: impl Iterator<Item = (usize, Rect)>) -> Tensor<4> {
    let cells = pyramid.cells(level);
    let mut blend = Blend::default();
    for (image, rect) in rects {
        let [left, top, right, bottom] = rect.scaled(1. / (4 << level) as f32).0;
        let across = bins(left, right, cells);
        for (down, count) in bins(top, bottom, cells) {
            for (across, width) in &across {
                let row = |&(y, share): &(usize, f32)| {
                    across[..*width].iter().map(move |&(x, weight)| ((image * cells + y) * cells + x, share * weight))
                };
                blend.push_row(down[..count].iter().flat_map(row));
            }
        }
    }
    pyramid.blend(level, blend).reshape([-1, BINS as i32, BINS as i32, CHANNELS as i32])
}

/// The head's output, with a row for each box.
pub(crate) struct Output {
    /// Rows are sorted by level. This gives each row's box, numbered across all the images.
    pub order: Vec<usize>,
    pub features: Tensor<2>,
    pub logits: Tensor<2>,
    pub offsets: Tensor<2>,
}

/// `rects` holds each image's boxes. There must be at least one box.
pub(crate) fn forward(net: &dyn Layers, pyramid: &Pyramid, rects: &[Vec<Rect>]) -> Output {
    let all = rects.iter().enumerate().flat_map(|(image, rects)| rects.iter().map(move |&rect| (image, rect)));
    let mut sorted: Vec<_> = all.enumerate().map(|(index, one)| (level_of(one.1), index, one)).collect();
    sorted.sort_by_key(|&(level, ..)| level);
    let pooled = sorted
        .chunk_by(|a, b| a.0 == b.0)
        .map(|run| net.relu(FC6, roi_align(pyramid, run[0].0, run.iter().map(|one| one.2))));
    let features = net.relu(FC7, Tensor::cat(pooled.collect(), 0));
    Output {
        order: sorted.iter().map(|one| one.1).collect(),
        logits: net.linear(LOGITS, features.clone()).flatten(1, 3),
        offsets: net.linear(OFFSETS, features.clone()).flatten(1, 3),
        features: features.flatten(1, 3),
    }
}

/// The logarithm of the sum of the exponentials.
fn log_sum_exp(logits: impl Iterator<Item = f32> + Clone) -> f32 {
    let most = logits.clone().fold(f32::NEG_INFINITY, f32::max);
    most + logits.map(|logit| (logit - most).exp()).sum::<f32>().ln()
}

/// The detections in one image. As in torchvision, all classes share the limit on their number, and only then are those
/// of the `wanted` class picked out.
pub(crate) fn detect(
    net: &dyn Layers,
    classes: usize,
    wanted: usize,
    pyramid: &Pyramid,
    proposals: &[Rect],
    side: f32,
) -> Vec<ScoredBox> {
    if proposals.is_empty() {
        return Vec::new();
    }
    let Output { order, features, logits, offsets } = forward(net, pyramid, &[proposals.into()]);
    let features = values(features);
    let logits = values(logits);
    let offsets = values(offsets);
    let mut boxes = Vec::new();
    for (row, logits) in logits.chunks(classes).enumerate() {
        let total = log_sum_exp(logits.iter().copied());
        let scores = (1..classes).map(|class| (class, (logits[class] - total).exp()));
        for (class, score) in scores.filter(|&(_, score)| score > LOWEST_SCORE) {
            let rect = CODER.decode(proposals[order[row]], &offsets[4 * (row * classes + class)..]).clipped(side, 1e-2);
            boxes.extend(rect.map(|rect| NmsBox { rect, score, group: class, index: row }));
        }
    }
    let kept = nms(boxes, OVERLAP, MOST_DETECTIONS).into_iter().filter(|one| one.group == wanted);
    kept.map(|NmsBox { rect, score, index, .. }| ScoredBox {
        rect,
        score,
        features: features[index * FEATURES..][..FEATURES].into(),
    })
    .collect()
}

/// For each box, the logit of the `wanted` class against all others, and the features. The boxes must have one size, so
/// that they stay in order.
pub(crate) fn classify(
    net: &dyn Layers,
    wanted: usize,
    pyramid: &Pyramid,
    rects: &[Vec<Rect>],
) -> Vec<(f32, Vec<f32>)> {
    let Output { features, logits, .. } = forward(net, pyramid, rects);
    let logit =
        |logits: Vec<f32>| logits[wanted] - log_sum_exp(logits[..wanted].iter().chain(&logits[wanted + 1..]).copied());
    rows(logits).into_iter().map(logit).zip(rows(features)).collect()
}

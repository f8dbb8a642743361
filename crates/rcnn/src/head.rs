//! The second stage: RoIAlign, the box head, and the detections made of its output.

use whyslide_nn::{Layer, Layers, Tensor, ops::Blend, rows, values};

use crate::{
    Architecture, Rect,
    boxes::{Coder, Contender, suppress},
    pyramid::{CHANNELS, Pyramid},
    transform::neighbours,
};

/// The width of fc7.
pub const FEATURES: usize = 1024;
pub(crate) const CODER: Coder = Coder { shift: 10., growth: 5. };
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

/// The level on which a box of 224 px is 14 cells wide, within those that are pooled from.
fn level_of(rect: Rect) -> usize {
    (4. + (rect.area().sqrt() / 224.).log2() + 1e-6).floor().clamp(2., 5.) as usize - 2
}

/// Along one axis of a map, the cells under each bin and their weights.
fn bins(from: f32, to: f32, cells: usize) -> [([(usize, f32); 4], usize); BINS] {
    let size = (to - from).max(1.) / BINS as f32;
    std::array::from_fn(|bin| {
        let (mut taps, mut count) = ([(0, 0.); 4], 0);
        let samples = [0.25, 0.75].map(|within| from + bin as f32 * size + within * size);
        let inside = samples.into_iter().filter(|at| (-1.0..=cells as f32).contains(at));
        for (cell, weight) in inside.flat_map(|at| neighbours(at, cells)) {
            // The two samples mostly share a cell, which then need be read only once.
            let place = taps[..count].iter().position(|tap| tap.0 == cell).unwrap_or(count);
            (taps[place], count) = ((cell, taps[place].1 + weight / 2.), count.max(place + 1));
        }
        (taps, count)
    })
}

/// RoIAlign, for boxes of one level, each given with its image.
fn align(pyramid: &Pyramid, level: usize, rects: impl Iterator<Item = (usize, Rect)>) -> Tensor<4> {
    let (cells, mut blend) = (pyramid.cells(level), Blend::default());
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

/// What the head makes of some boxes, a row for each.
pub(crate) struct Output {
    /// Which box each row is for, counting through the images.
    pub order: Vec<usize>,
    pub features: Tensor<2>,
    pub logits: Tensor<2>,
    pub offsets: Tensor<2>,
}

/// `rects` holds each image's boxes, and at least one in all.
pub(crate) fn forward(net: &dyn Layers, pyramid: &Pyramid, rects: &[Vec<Rect>]) -> Output {
    let all = rects.iter().enumerate().flat_map(|(image, rects)| rects.iter().map(move |&rect| (image, rect)));
    let mut sorted: Vec<_> = all.enumerate().map(|(index, one)| (level_of(one.1), index, one)).collect();
    sorted.sort_by_key(|&(level, ..)| level);
    let pooled = sorted
        .chunk_by(|a, b| a.0 == b.0)
        .map(|run| net.relu(FC6, align(pyramid, run[0].0, run.iter().map(|one| one.2))));
    let features = net.relu(FC7, Tensor::cat(pooled.collect(), 0));
    Output {
        order: sorted.iter().map(|one| one.1).collect(),
        logits: net.linear(LOGITS, features.clone()).flatten(1, 3),
        offsets: net.linear(OFFSETS, features.clone()).flatten(1, 3),
        features: features.flatten(1, 3),
    }
}

/// The logarithm of the sum of the exponentials.
fn log_total(logits: impl Iterator<Item = f32> + Clone) -> f32 {
    let most = logits.clone().fold(f32::NEG_INFINITY, f32::max);
    most + logits.map(|logit| (logit - most).exp()).sum::<f32>().ln()
}

/// For one image. Every class competes for the places, and then only the wanted one is reported.
pub(crate) fn detect(
    net: &dyn Layers,
    &Architecture { classes, class: wanted, .. }: &Architecture,
    pyramid: &Pyramid,
    proposals: &[Rect],
    side: f32,
) -> Vec<ScoredBox> {
    if proposals.is_empty() {
        return Vec::new();
    }
    let Output { order, features, logits, offsets } = forward(net, pyramid, &[proposals.into()]);
    let (features, logits, offsets, mut contenders) = (values(features), values(logits), values(offsets), Vec::new());
    for (row, logits) in logits.chunks(classes).enumerate() {
        let total = log_total(logits.iter().copied());
        let scores = (1..classes).map(|class| (class, (logits[class] - total).exp()));
        for (class, score) in scores.filter(|&(_, score)| score > LOWEST_SCORE) {
            let rect = CODER.decode(proposals[order[row]], &offsets[4 * (row * classes + class)..]).clipped(side, 1e-2);
            contenders.extend(rect.map(|rect| Contender { rect, score, group: class, index: row }));
        }
    }
    let kept = suppress(contenders, OVERLAP, MOST_DETECTIONS).into_iter().filter(|one| one.group == wanted);
    kept.map(|Contender { rect, score, index, .. }| ScoredBox {
        rect,
        score,
        features: features[index * FEATURES..][..FEATURES].into(),
    })
    .collect()
}

/// The logit of the wanted class against all others, and the features, for boxes of one size.
pub(crate) fn classify(
    net: &dyn Layers,
    architecture: &Architecture,
    pyramid: &Pyramid,
    rects: &[Vec<Rect>],
) -> Vec<(f32, Vec<f32>)> {
    let (Output { features, logits, .. }, wanted) = (forward(net, pyramid, rects), architecture.class);
    let logit =
        |logits: Vec<f32>| logits[wanted] - log_total(logits[..wanted].iter().chain(&logits[wanted + 1..]).copied());
    rows(logits).into_iter().map(logit).zip(rows(features)).collect()
}

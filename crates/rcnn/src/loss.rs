//! The four losses, and the sampling of the anchors and proposals that they are computed on.

use std::ops::Range;

use whyslide_nn::{Layers, Tensor, activation, tensor_beside};

use crate::{
    Architecture, Rect, head,
    proposals::{self, Anchor, SHAPES},
    pyramid::{LEVELS, Pyramid},
    transform::resize_and_pad,
};

/// The error at which the smooth L1 loss turns from a parabola into a line.
const SMOOTH_L1_BETA: f32 = 1. / 9.;

/// `choose(n, k)` gives `k` distinct indices below `n`. In training they are random.
pub type Choose<'a> = &'a mut dyn FnMut(usize, usize) -> Vec<usize>;

/// How a stage labels boxes as objects or background, and how many of them it samples in each image.
struct Sampler {
    /// A box whose best IoU with a true box is in this range is ignored.
    ignored: Range<f32>,
    /// Whether the best match of each true box counts as an object, however low its IoU.
    allows_low_quality_matches: bool,
    most: usize,
    most_objects: usize,
}

const ANCHORS: Sampler = Sampler { ignored: 0.3..0.7, allows_low_quality_matches: true, most: 256, most_objects: 128 };
const PROPOSALS: Sampler =
    Sampler { ignored: 0.5..0.5, allows_low_quality_matches: false, most: 512, most_objects: 128 };

impl Sampler {
    /// The index of each sampled box, with its matching true box if it is an object.
    fn sample(&self, rects: &[Rect], truth: &[Rect], choose: Choose) -> Vec<(usize, Option<Rect>)> {
        let best_fits: Vec<f32> =
            truth.iter().map(|&true_box| rects.iter().map(|rect| rect.iou(true_box)).fold(0., f32::max)).collect();
        let mut objects = Vec::new();
        let mut background = Vec::new();
        for (index, rect) in rects.iter().enumerate() {
            let mut best = (0., None);
            let mut is_best_match = false;
            for (&true_box, &best_fit) in truth.iter().zip(&best_fits) {
                let overlap = rect.iou(true_box);
                best = if overlap > best.0 { (overlap, Some(true_box)) } else { best };
                is_best_match |= self.allows_low_quality_matches && overlap == best_fit && overlap > 0.;
            }
            if is_best_match || best.0 >= self.ignored.end {
                objects.push((index, best.1));
            } else if best.0 < self.ignored.start {
                background.push((index, None));
            }
        }
        let mut take =
            |pool: Vec<_>, most: usize| choose(pool.len(), most.min(pool.len())).into_iter().map(move |at| pool[at]);
        let mut chosen: Vec<_> = take(objects, self.most_objects).collect();
        chosen.extend(take(background, self.most - chosen.len()));
        chosen
    }
}

/// The smooth L1 loss of box regression, averaged over the rows. For each row that is an object, `wanted` says which
/// group of four columns counts, and gives their targets.
fn box_regression_loss(offsets: Tensor<2>, wanted: impl Iterator<Item = Option<(usize, [f32; 4])>>) -> Tensor<1> {
    let [count, width] = offsets.dims();
    let mut targets = vec![0.; count * width];
    let mut counted = vec![0.; count * width];
    for (row, (place, target)) in wanted.enumerate().filter_map(|(row, wanted)| Some((row, wanted?))) {
        targets[row * width + 4 * place..][..4].copy_from_slice(&target);
        counted[row * width + 4 * place..][..4].fill(1. / count as f32);
    }
    let [targets, counted] = [targets, counted].map(|values| tensor_beside(&offsets, values, [count, width]));
    let error = (offsets - targets).abs();
    let near = error.clone().clamp_max(SMOOTH_L1_BETA);
    ((near.clone().square() / (2. * SMOOTH_L1_BETA) + error - near) * counted).sum()
}

/// The negative log-likelihood, averaged over the rows. `columns` gives the correct column of each row.
fn nll_loss(log_probabilities: Tensor<2>, columns: impl Iterator<Item = usize>) -> Tensor<1> {
    let [count, width] = log_probabilities.dims();
    let mut shares = Vec::new();
    for correct in columns {
        shares.extend((0..width).map(|column| if correct == column { -1. / count as f32 } else { 0. }));
    }
    (tensor_beside(&log_probabilities, shares, [count, width]) * log_probabilities).sum()
}

fn proposal_losses(net: &dyn Layers, pyramid: &Pyramid, truth: &[Vec<Rect>], choose: Choose) -> [Tensor<1>; 2] {
    let of_level = |level| {
        let rect_of = proposals::anchors(pyramid, level);
        (0..pyramid.cells(level).pow(2) * SHAPES).map(move |index| (Anchor { level, index }, rect_of(index)))
    };
    let (anchors, rects): (Vec<Anchor>, Vec<Rect>) = (0..LEVELS).flat_map(of_level).unzip();
    let mut chosen = Vec::new();
    for (image, truth) in truth.iter().enumerate() {
        chosen.extend(ANCHORS.sample(&rects, truth, choose).into_iter().map(|(index, target)| (index, image, target)));
    }
    chosen.sort_by_key(|&(index, ..)| index);
    let places: Vec<_> = chosen.iter().map(|&(index, image, _)| (image, anchors[index])).collect();
    let [logits, offsets] = proposals::predict_at(net, pyramid, &places);

    let log_probabilities = activation::log_sigmoid(Tensor::cat(vec![-logits.clone(), logits], 1));
    let answers = chosen.iter().map(|(index, _, target)| index % SHAPES + SHAPES * usize::from(target.is_some()));
    let wanted =
        chosen.iter().map(|&(index, _, target)| Some((index % SHAPES, proposals::CODER.encode(rects[index], target?))));
    [nll_loss(log_probabilities, answers), box_regression_loss(offsets, wanted)]
}

fn head_losses(
    net: &dyn Layers,
    class: usize,
    pyramid: &Pyramid,
    proposals: Vec<Vec<Rect>>,
    truth: &[Vec<Rect>],
    choose: Choose,
) -> [Tensor<1>; 2] {
    let mut rects = Vec::new();
    let mut targets = Vec::new();
    for (mut proposals, truth) in proposals.into_iter().zip(truth) {
        proposals.extend(truth);
        let chosen = PROPOSALS.sample(&proposals, truth, choose);
        rects.push(chosen.iter().map(|&(index, _)| proposals[index]).collect());
        targets
            .extend(chosen.iter().map(|&(index, target)| Some((class, head::CODER.encode(proposals[index], target?)))));
    }
    let head::Output { order, logits, offsets, .. } = head::forward(net, pyramid, &rects);
    let targets = order.iter().map(|&index| targets[index]);
    let answers = targets.clone().map(|target| target.map_or(0, |(class, _)| class));
    [nll_loss(activation::log_softmax(logits, 1), answers), box_regression_loss(offsets, targets)]
}

/// The four losses for normalised tiles and their true boxes: the proposals' objectness and box regression, and then
/// the head's classification and box regression.
pub fn losses(
    net: &dyn Layers,
    architecture: &Architecture,
    tiles: Tensor<4>,
    truth: &[Vec<Rect>],
    choose: Choose,
) -> Tensor<1> {
    let (tiles, frame) = resize_and_pad(tiles, architecture.zoom());
    let truth: Vec<Vec<Rect>> =
        truth.iter().map(|rects| rects.iter().map(|rect| rect.scaled(frame.zoom)).collect()).collect();
    let pyramid = Pyramid::of(net, tiles);
    let proposals = proposals::propose(net, &pyramid, frame.side, proposals::IN_TRAINING);
    let first = proposal_losses(net, &pyramid, &truth, choose);
    let second = head_losses(net, architecture.class, &pyramid, proposals, &truth, choose);
    Tensor::cat([first, second].concat(), 0)
}

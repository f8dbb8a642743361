//! The four losses, and the choice of the anchors and proposals that they are taken over.

use std::ops::Range;

use whyslide_nn::{Layers, Tensor, activation, tensor_beside};

use crate::{
    Architecture, Rect, head,
    proposals::{self, Anchor, SHAPES},
    pyramid::{LEVELS, Pyramid},
};

/// Where smooth L1 turns from a parabola into a line.
const BEND: f32 = 1. / 9.;

/// Gives that many different numbers below the first. In training they are random.
pub type Choose<'a> = &'a mut dyn FnMut(usize, usize) -> Vec<usize>;

/// How a stage sorts boxes into objects and background, and how many it learns from in each image.
struct Sampler {
    /// Boxes whose best overlap with a true one is in this range are neither.
    unsure: Range<f32>,
    /// Whether the boxes that best fit a true one are objects however little they overlap.
    rescues: bool,
    most: usize,
    most_objects: usize,
}

const ANCHORS: Sampler = Sampler { unsure: 0.3..0.7, rescues: true, most: 256, most_objects: 128 };
const PROPOSALS: Sampler = Sampler { unsure: 0.5..0.5, rescues: false, most: 512, most_objects: 128 };

impl Sampler {
    /// Each chosen box's number, with the true box that it is to become if it is an object.
    fn sample(&self, rects: &[Rect], truth: &[Rect], choose: Choose) -> Vec<(usize, Option<Rect>)> {
        let best_fits: Vec<f32> =
            truth.iter().map(|&true_box| rects.iter().map(|rect| rect.iou(true_box)).fold(0., f32::max)).collect();
        let (mut objects, mut background) = (Vec::new(), Vec::new());
        for (index, rect) in rects.iter().enumerate() {
            let (mut best, mut is_rescued) = ((0., None), false);
            for (&true_box, &best_fit) in truth.iter().zip(&best_fits) {
                let overlap = rect.iou(true_box);
                best = if overlap > best.0 { (overlap, Some(true_box)) } else { best };
                is_rescued |= self.rescues && overlap == best_fit && overlap > 0.;
            }
            if is_rescued || best.0 >= self.unsure.end {
                objects.push((index, best.1));
            } else if best.0 < self.unsure.start {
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

/// The four offsets that each row is to have at some place, summed by smooth L1 and divided by the number of rows.
fn offset_loss(offsets: Tensor<2>, wanted: impl Iterator<Item = Option<(usize, [f32; 4])>>) -> Tensor<1> {
    let [count, width] = offsets.dims();
    let (mut targets, mut counted) = (vec![0.; count * width], vec![0.; count * width]);
    for (row, (place, target)) in wanted.enumerate().filter_map(|(row, wanted)| Some((row, wanted?))) {
        targets[row * width + 4 * place..][..4].copy_from_slice(&target);
        counted[row * width + 4 * place..][..4].fill(1. / count as f32);
    }
    let [targets, counted] = [targets, counted].map(|values| tensor_beside(&offsets, values, [count, width]));
    let error = (offsets - targets).abs();
    let near = error.clone().clamp_max(BEND);
    ((near.clone().square() / (2. * BEND) + error - near) * counted).sum()
}

/// Minus the mean, over the rows, of the value at some place in each.
fn picked_loss(log_odds: Tensor<2>, places: impl Iterator<Item = usize>) -> Tensor<1> {
    let ([count, width], mut shares) = (log_odds.dims(), Vec::new());
    for place in places {
        shares.extend((0..width).map(|column| if place == column { -1. / count as f32 } else { 0. }));
    }
    (tensor_beside(&log_odds, shares, [count, width]) * log_odds).sum()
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

    let log_odds = activation::log_sigmoid(Tensor::cat(vec![-logits.clone(), logits], 1));
    let answers = chosen.iter().map(|(index, _, target)| index % SHAPES + SHAPES * usize::from(target.is_some()));
    let wanted =
        chosen.iter().map(|&(index, _, target)| Some((index % SHAPES, proposals::CODER.encode(rects[index], target?))));
    [picked_loss(log_odds, answers), offset_loss(offsets, wanted)]
}

fn head_losses(
    net: &dyn Layers,
    class: usize,
    pyramid: &Pyramid,
    proposals: Vec<Vec<Rect>>,
    truth: &[Vec<Rect>],
    choose: Choose,
) -> [Tensor<1>; 2] {
    let (mut rects, mut targets) = (Vec::new(), Vec::new());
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
    [picked_loss(activation::log_softmax(logits, 1), answers), offset_loss(offsets, targets)]
}

/// For normalised tiles and the true boxes in each: the losses of the proposals' scores and boxes, and those of the
/// head's classes and boxes.
pub fn losses(
    net: &dyn Layers,
    architecture: &Architecture,
    tiles: Tensor<4>,
    truth: &[Vec<Rect>],
    choose: Choose,
) -> Tensor<1> {
    let (tiles, frame) = architecture.transform(tiles);
    let truth: Vec<Vec<Rect>> =
        truth.iter().map(|rects| rects.iter().map(|rect| rect.scaled(frame.zoom)).collect()).collect();
    let pyramid = Pyramid::of(net, tiles);
    let proposals = proposals::propose(net, &pyramid, frame.side, proposals::IN_TRAINING);
    let first = proposal_losses(net, &pyramid, &truth, choose);
    let second = head_losses(net, architecture.class, &pyramid, proposals, &truth, choose);
    Tensor::cat([first, second].concat(), 0)
}

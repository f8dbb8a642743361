//! The whole network, from pixels to detections.

use whyslide_nn::{Layers, Tensor};

use crate::{Architecture, Rect, ScoredBox, head, proposals, pyramid::Pyramid, transform::resize_and_pad};

/// The objects in one normalised tile, best first.
pub fn detect(net: &dyn Layers, architecture: &Architecture, tile: Tensor<4>) -> Vec<ScoredBox> {
    let (tile, frame) = resize_and_pad(tile, architecture.zoom());
    let pyramid = Pyramid::of(net, tile);
    let proposals = proposals::propose(net, &pyramid, frame.side, proposals::IN_DETECTION).remove(0);
    let detections = head::detect(net, architecture.classes, architecture.class, &pyramid, &proposals, frame.side);
    detections.into_iter().map(|found| ScoredBox { rect: found.rect.scaled(frame.zoom.recip()), ..found }).collect()
}

/// Classifies the same box in each of a batch of small, normalised squares. Gives the class's logit and the features.
pub fn classify(net: &dyn Layers, architecture: &Architecture, squares: Tensor<4>, rect: Rect) -> Vec<(f32, Vec<f32>)> {
    let (squares, frame) = resize_and_pad(squares, architecture.zoom());
    let rects = vec![vec![rect.scaled(frame.zoom)]; squares.dims()[0]];
    head::classify(net, architecture.class, &Pyramid::of(net, squares), &rects)
}

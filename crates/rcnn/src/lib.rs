//! Faster R-CNN (Ren et al.) with ResNet-50 and a feature pyramid, for inference and training.
//!
//! It computes what torchvision's `fasterrcnn_resnet50_fpn` does with its default settings, under the same names.
//! It knows square tiles of pixels, and nothing of slides.

mod architecture;
mod boxes;
mod head;
mod import;
mod loss;
mod proposals;
mod pyramid;
mod transform;

pub use architecture::{Architecture, is_fixed};
pub use boxes::Rect;
pub use head::{FEATURES, ScoredBox};
pub use import::{backbone_in, read_state_dict};
pub use loss::{Choose, losses};
use pyramid::Pyramid;
use whyslide_nn::{Layers, Tensor};

/// The objects in one normalised tile, best first.
pub fn detect(net: &dyn Layers, architecture: &Architecture, tile: Tensor<4>) -> Vec<ScoredBox> {
    let (tile, frame) = architecture.transform(tile);
    let pyramid = Pyramid::of(net, tile);
    let proposals = proposals::propose(net, &pyramid, frame.side, proposals::IN_DETECTION).remove(0);
    let detections = head::detect(net, architecture, &pyramid, &proposals, frame.side);
    detections.into_iter().map(|found| ScoredBox { rect: found.rect.scaled(frame.zoom.recip()), ..found }).collect()
}

/// The logit of the class and the features, for the same box in each of some small normalised squares.
pub fn classify(net: &dyn Layers, architecture: &Architecture, squares: Tensor<4>, rect: Rect) -> Vec<(f32, Vec<f32>)> {
    let (squares, frame) = architecture.transform(squares);
    let rects = vec![vec![rect.scaled(frame.zoom)]; squares.dims()[0]];
    head::classify(net, architecture, &Pyramid::of(net, squares), &rects)
}

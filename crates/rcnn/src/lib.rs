//! Faster R-CNN (Ren et al.) with ResNet-50 and a feature pyramid, for inference and training.
//!
//! It computes what torchvision's `fasterrcnn_resnet50_fpn` does with its default settings, and uses the same tensor
//! names. It works on square tiles of pixels, and knows nothing of slides.

mod architecture;
mod boxes;
mod head;
mod import;
mod inference;
mod loss;
mod proposals;
mod pyramid;
mod transform;

pub use architecture::{Architecture, is_fixed};
pub use boxes::Rect;
pub use head::{FEATURES, ScoredBox};
pub use import::{backbone_in, read_state_dict};
pub use inference::{classify, detect};
pub use loss::{Choose, losses};

//! Convolutional networks on Burn, with tuned CPU operations in place of its slowest ones, or on a GPU.
//!
//! A network is a list of [`Layer`]s and a function that calls them through [`Layers`]. That one function serves
//! for inference, given a [`Frozen`] network, and for training, inside [`Trainer::step`] or [`Sgd::step`].
//! Activations are `[batch, height, width, channels]`.

mod calibration;
mod device;
mod device_choice;
mod device_trial;
mod extension;
mod filters;
mod frozen;
mod int8;
mod layer;
pub mod ops;
mod pretrained;
pub mod resnet;
pub mod resnet50;
mod sgd;
pub mod stock;
mod tensor;
mod trainer;
mod weights;

pub use burn::tensor::{Tensor, activation};
pub use device_choice::{DeviceChoice, HAS_GPU_SUPPORT, use_device};
pub use frozen::Frozen;
pub use int8::supports_int8;
pub use layer::{Layer, Layers};
pub use pretrained::{coco_resnet50, imagenet_resnet18};
pub use sgd::Sgd;
pub use tensor::{Images, Normalisation, image_batch, rows, tensor, tensor_beside, values};
pub use trainer::{Schedule, Trainer};
pub use weights::Weights;
pub use whyslide_kernels::vector_bits;

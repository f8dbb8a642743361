//! Pixels and microns: reading images at any scale.

mod flat;
mod folder;
mod lanes;
mod picture;
mod scale;
mod slide;
mod tissue;
mod units;

pub use flat::{Mask, read_mask};
pub use folder::{image_files, images_in};
pub use image::RgbImage;
pub use lanes::in_lanes;
pub use picture::{Picture, encode_png};
pub use scale::GivenScale;
pub use slide::{GLASS, Info, Slide, View, inspect};
pub use tissue::Tissue;
pub use units::{Microns, Point, Scale};

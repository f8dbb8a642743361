//! Pixels and microns: reading images at any scale.

mod flat;
mod picture;
mod scale;
mod slide;
mod tissue;
mod units;

pub use image::RgbImage;
pub use picture::{Picture, encode_png};
pub use scale::GivenScale;
pub use slide::{GLASS, Info, Slide, View, inspect};
pub use tissue::Tissue;
pub use units::{Microns, Point, Scale};

//! Pixels and microns: reading images and whole slides at any scale, and finding their tissue.

mod folder;
mod formats;
mod lanes;
mod picture;
mod region;
mod resample;
mod scale;
mod slide;
mod tissue;
mod units;

pub use folder::{EMPTY_FOLDER, image_files, images_in};
pub use formats::flat::{Mask, read_mask};
pub use image::{GrayImage, RgbImage, RgbaImage};
pub use lanes::in_lanes;
pub use picture::{Picture, encode_png};
pub use region::Region;
pub use scale::GivenScale;
pub use slide::{GLASS, Info, Slide, View, inspect};
pub use tissue::{Cover, Tissue};
pub use units::{Microns, Point, Scale};

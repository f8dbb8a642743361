//! Pixels and microns: reading images and whole slides at any scale, and finding their tissue.

mod codecs;
mod extensions;
mod folder;
mod formats;
mod picture;
mod pyramid;
mod region;
mod resample;
mod scale;
mod slide;
mod source;
mod tissue;
mod units;

pub use folder::{EMPTY_FOLDER, ensure_not_folder, image_files};
pub use formats::mask::{Mask, read_mask};
pub use image::{GrayImage, RgbImage, RgbaImage};
pub use picture::{Picture, encode_png};
pub use pyramid::{GIVEN_SCALE, Info, Pyramid, inspect};
pub use region::Region;
pub use scale::GivenScale;
pub use slide::{Slide, View};
pub use source::{GLASS, Scene};
pub use tissue::{Tissue, TissueMask};
pub use units::{Microns, Point, Scale};

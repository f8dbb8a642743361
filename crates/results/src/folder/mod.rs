//! A results folder, which has a folder for each input.

mod claim;
mod draft;
mod image_folder;
mod location;
pub mod names;
mod state;

pub use claim::{claim_folders, find_folder};
pub use draft::Draft;
pub use image_folder::{ImageFolder, check_is_ours};
pub use location::holds_only_our_pictures;
pub use names::Job;
pub use state::{JobState, Request};

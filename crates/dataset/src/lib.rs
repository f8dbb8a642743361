//! Labels: reading datasets, splitting them by case, and making training samples.

pub mod augment;
mod paint;
mod points;
mod split;
mod table;

pub use paint::{PAINTED_MPP, Painting, paint};
pub use points::{Label, Mark, MarkedImage, is_marked_dataset, read_marked_images};
pub use split::{Split, folds_by_case};

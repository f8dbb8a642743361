//! Labels: reading datasets, splitting them by case, and making training samples.

pub mod augment;
mod bags;
mod listing;
mod paint;
mod points;
mod seen;
mod split;
mod table;

pub use bags::{Bag, BagOptions, Bags, read_bags};
pub use listing::Listed;
pub use paint::{PAINTED_MPP, Painting, paint, paint_partly};
pub use points::{Label, Mark, MarkedImage, is_marked_dataset, read_marked_images};
pub use seen::{Overlap, OverlapWarning, Seen};
pub use split::{Fold, Split, folds_by_case, folds_of, select_split};

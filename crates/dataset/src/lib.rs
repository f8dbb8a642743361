//! Labels: reading datasets, splitting them by case, and making training samples.

mod annotations;
pub mod augment;
mod bags;
mod folds;
pub mod k_means;
mod kinds;
mod listing;
mod marks;
mod matching;
mod midogpp;
mod names;
mod paint;
mod points;
mod provenance;
mod regions;
mod sheet;
mod split;
mod table;

pub use bags::{Bag, BagOptions, Bags, read_bags};
pub use folds::{Fold, folds_by_case, folds_of, select_split};
pub use kinds::MitosisKind;
pub use listing::Listed;
pub use marks::{Label, Mark, MarkOptions, MarkedImage};
pub use midogpp::MidogPlusPlus;
pub use paint::{PAINTED_MPP, Painting, paint, paint_partly};
pub use points::{MarkedImages, is_marked_dataset, read_marked_images};
pub use provenance::{Overlap, OverlapWarning, Provenance};
pub use regions::{Annotation, RegionClasses, RegionFile, RegionFolder, check_region_classes, read_region};
pub use sheet::{Sample, read_sheet};
pub use split::Split;

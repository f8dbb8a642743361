//! Results on disk, libraries of examples, and the reports made from both.

mod folder;
mod mitoses;
mod page;
mod plot;
mod qupath;
mod regions;
mod summary;

pub use folder::{ImageFolder, Job, RUN_LIBRARY};
pub use mitoses::*;
pub use regions::*;
pub use summary::{Row, check_results_folder, merge};

/// Why a result says nothing.
pub const NO_TISSUE: &str = "no H&E-stained tissue was found, so the image is blank, tiny or not H&E";

//! Results on disk, libraries of examples, a person's decisions, and the reports made from them.

mod decisions;
mod folder;
mod identity;
mod mitoses;
mod page;
mod plot;
mod qupath;
mod regions;
mod summary;

pub use decisions::*;
pub use folder::{ImageFolder, Job, RUN_LIBRARY};
pub use identity::Identity;
pub use mitoses::*;
pub use regions::*;
pub use summary::{Row, check_results_folder, merge, summary_table};

/// Why a result says nothing.
pub const NO_TISSUE: &str = "no H&E-stained tissue was found, so the image is blank, tiny or not H&E";

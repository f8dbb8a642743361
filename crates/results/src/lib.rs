//! Results as plain data, and the folder that keeps them: images, detections, libraries and review logs.
//!
//! Nothing here runs a network or makes a page.

mod count;
mod explainer;
mod findings;
mod folder;
mod image;
mod json;
mod libraries;
mod library;
mod mitoses;
mod patch_grid;
mod record;
mod regions;
pub mod review;
mod summary;

pub use count::{AnnotationCount, CountedArea, Figure, Status, Totals};
pub use explainer::Explainer;
pub use findings::{Findings, PICTURE_PIXEL, PICTURE_SIDE, picture_at};
pub use folder::{
    Draft, ImageFolder, Job, JobState, Request, check_is_ours, claim_folders, find_folder, holds_only_our_pictures,
    names,
};
pub use image::{ImageInfo, file_name, path_text};
pub use libraries::{Libraries, LibrarySource};
pub use library::{Example, Examples, LibraryFile, Origin, Scoring};
pub use mitoses::MitosesFile;
pub use patch_grid::PatchGrid;
pub use record::{Record, RunSettings};
pub use regions::{Patch, RegionLayer, RegionRecord, shapes_file};
pub use summary::{AnnotationRow, Catalogue, Entry, MitosisResult, Row, RowStatus, Summary};

/// The version of whyslide, which results record.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The warning for an image in which there was nothing to analyse.
pub const NO_TISSUE: &str = "no H&E-stained tissue was found, so the image is blank, tiny or not H&E";

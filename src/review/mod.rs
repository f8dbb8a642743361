//! A person's decisions on the model's calls, and what can be made of them: a curated library, and a dataset.

mod curation;
mod curator;
mod dataset;
mod refit;
mod survey;

pub use curation::{Comparison, Edits, Survey, Surveyed};
pub use curator::{Curator, first_explained};
pub use dataset::{ExportedDataset, export_dataset};
pub use whyslide_results::review::*;

//! Results as pages, tables and GeoJSON.

mod mitoses;
mod page;
mod plot;
mod qupath;
mod regions;
mod reviewed;
mod spreadsheet;
mod summary;

pub use mitoses::*;
pub use regions::*;
pub use reviewed::{Export, refresh_exports};
pub use spreadsheet::as_text;
pub use summary::{check_results_folder, summary_files, summary_table};

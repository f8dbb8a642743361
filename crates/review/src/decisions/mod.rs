//! What a person made of the model's calls.

mod exports;
mod log;
mod specimen;
mod standing;
mod teach;

pub use exports::{Export, has_stale_exports};
pub(crate) use exports::{refresh_exports, tally};
pub use log::{Change, Mark, Outline, Review};
pub use specimen::Specimen;
pub use standing::{Cell, Count, Rival, Standing, State, Tally};
pub use teach::{Taught, export_dataset};
pub use whyslide_predictions::Window;

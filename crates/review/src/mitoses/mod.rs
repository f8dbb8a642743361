mod card;
mod curation;
mod density;
mod evaluation;
mod examples;
pub(crate) mod exports;
mod findings;
mod report;

pub use card::{Card, Explainer};
pub use curation::{Comparison, Edits, Survey, Surveyed};
pub use density::{Density, unanalysed_png};
pub use evaluation::{CaseScore, Evaluation, Score, Views, write_evaluation};
pub use examples::{Example, Examples, LibraryFile, Origin};
pub use findings::{Figure, Findings, PICTURE_PIXEL, PICTURE_SIDE, Record, RunSettings, picture_at};
pub use report::publish;

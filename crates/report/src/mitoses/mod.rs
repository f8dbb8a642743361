//! Pages and files about mitoses.

mod card;
mod density;
mod evaluation;
mod files;
mod recall;

pub use card::Card;
pub use density::{Density, overviews, unanalysed_png};
pub use evaluation::{CaseScore, Evaluation, PartlyMarked, Score, Views, write_evaluation};
pub use files::write_mitoses;
pub use recall::{Froc, MarkOutcomes};

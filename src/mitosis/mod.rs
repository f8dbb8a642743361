//! Counting, explaining, training and scoring mitoses.

mod count;
mod counter;
mod counting;
mod evaluate;
mod explain;
mod explaining;
mod library;
mod merge;
mod picture;
mod pool;
mod reproduce;
mod sources;
mod training;
mod views;

pub use count::Count;
pub use counter::{Counter, CounterOptions, library_beside, starter_model};
pub(crate) use counting::Counting;
pub(crate) use evaluate::Evaluator;
pub use explain::{ExplainOptions, Fades};
pub(crate) use explaining::Explaining;
#[cfg(feature = "cli")]
pub(crate) use merge::finish;
pub use merge::merge;
pub(crate) use pool::Pool;
pub use reproduce::{Spread, TableOne, TumourScore, reproduce};
pub use sources::CandidateSources;
pub use training::{Start, import, train};
pub(crate) use training::{check_destinations, cross_validate};
pub use whyslide_mitosis::{Detector, Model, paper, train::Recipe};
pub use whyslide_predictions::{Detection, HOTSPOT_MM2, scoring};

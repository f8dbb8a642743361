//! The mitosis jobs, from files to files.

mod curate;
mod engine;
mod evaluate;
mod library;
mod pool;
mod reproduce;
pub(crate) mod run;
mod training;
mod views;

use anyhow::Result;
pub use curate::Curator;
pub use engine::Engine;
pub use evaluate::Evaluator;
pub use library::{Source, fidelity_on, fit_library, fit_library_by};
pub use reproduce::{Spread, TableOne, TumourScore, reproduce};
pub use run::{Done, Fades, Inputs, Run, detect, detect_each, explain};
pub use training::{Start, cross_validate, import, library_beside, train};
pub use whyslide_mitosis::{Detector, Model, paper, train::Recipe};
pub use whyslide_predictions::{Detection, HOTSPOT_MM2, scoring};

/// The model that ships in the program.
pub fn starter_model() -> Result<Model> {
    Model::decode(whyslide_starter::MITOSIS_MODEL)
}

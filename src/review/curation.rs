//! What a person may ask of a library, and what they are told of it.

use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_prototypes::Fidelity;
use whyslide_results::Origin;
use whyslide_slide::Point;

/// Prototypes are named by their ids.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Edits {
    pub remove: Vec<String>,
    /// No label makes one unverified.
    pub relabel: Vec<(String, Option<Label>)>,
    /// Reviewed figures, each by its slide's folder in the results and its place.
    pub promote: Vec<(String, Point)>,
}

#[derive(Debug, Serialize)]
pub struct Surveyed {
    pub id: String,
    pub origin: Origin,
    pub label: Option<Label>,
    /// What a reviewer of these results decided on this very cell.
    pub decision: Option<Label>,
    pub score: f32,
    /// Whether it pulls estimates up.
    pub supports: bool,
    /// Whether its label, or for want of one that decision, says the opposite of its sign.
    pub conflict: bool,
    /// The share of the candidates that its kernel reaches.
    pub reach: f64,
    /// How many of the candidates' explanations list it.
    pub uses: usize,
}

#[derive(Debug, Serialize)]
pub struct Survey {
    /// Identifies the library.
    pub library: String,
    /// How many images' results it suits.
    pub images: usize,
    pub fidelity: Fidelity,
    pub prototypes: Vec<Surveyed>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub before: Fidelity,
    pub after: Fidelity,
    /// Unverified prototypes that the refit had no more use for.
    pub dropped: Vec<String>,
    /// Labelled ones that it had no use for. They stay in the library, without weight.
    pub idle: Vec<String>,
}

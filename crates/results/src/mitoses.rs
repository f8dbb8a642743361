//! `mitoses.json`: the model's own calls, with their explanations.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whyslide_prototypes::{Explanation, Id};

use crate::{
    findings::Findings,
    folder::{ImageFolder, Job},
    json::{FORMAT, read_versioned},
    library::LibraryFile,
    record::Record,
};

#[derive(Serialize, Deserialize)]
pub struct MitosesFile {
    format: u32,
    #[serde(flatten)]
    pub record: Record,
    /// The id of the library that explains the figures.
    pub library: Option<String>,
    /// Always false: what a person made of the calls is in `reviewed.json`.
    reviewed: bool,
    pub figures: Vec<ExplainedFigure>,
}

#[derive(Serialize, Deserialize)]
pub struct ExplainedFigure {
    x: f64,
    y: f64,
    score: f32,
    #[serde(rename = "accepted")]
    pub called: bool,
    /// The probability that the figure, if it is a mitosis, is an atypical one; `None` if the model cannot tell.
    pub atypical: Option<f32>,
    /// The score that the prototypes add up to; `None` where they do not reach, or there are none.
    estimated_score: Option<f32>,
    prototypes: Vec<WeightedPrototype>,
}

#[derive(Serialize, Deserialize)]
struct WeightedPrototype {
    id: Id,
    weight: f64,
}

impl MitosesFile {
    /// With a library, there is an explanation for each figure.
    pub fn new(findings: &Findings, library: Option<&LibraryFile>, explanations: &[Explanation]) -> Self {
        let called = findings.called().len();
        let figures = findings.figures.iter().enumerate().map(|(index, figure)| {
            let mut entry = ExplainedFigure {
                x: figure.at.x,
                y: figure.at.y,
                score: figure.score,
                called: index < called,
                atypical: figure.atypical,
                estimated_score: None,
                prototypes: Vec::new(),
            };
            if let Some(LibraryFile { library, .. }) = library
                && let Some(explanation) = explanations.get(index).filter(|one| !one.contributions.is_empty())
            {
                entry.estimated_score = Some(library.transform.score(explanation.estimate));
                entry.prototypes.extend(explanation.contributions.iter().map(|one| WeightedPrototype {
                    id: library.prototypes[one.prototype].id.clone(),
                    weight: one.weight,
                }));
            }
            entry
        });
        Self {
            format: FORMAT,
            record: findings.record.clone(),
            library: library.map(LibraryFile::id),
            reviewed: false,
            figures: figures.collect(),
        }
    }

    pub fn open(folder: &ImageFolder) -> Result<Self> {
        read_versioned(&folder.job_file(Job::Mitoses, "json"))
    }
}

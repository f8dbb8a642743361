//! How a model did on labelled images, and the page that shows it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::context;
use serde::Serialize;
use whyslide_dataset::OverlapWarning;
use whyslide_predictions::scoring::Counts;
use whyslide_prototypes::Explanation;
use whyslide_results::Explainer;
use whyslide_store::write_whole;

use super::{
    card::{AboutLibrary, Card},
    recall::{Froc, MarkOutcomes},
};
use crate::{
    page::render,
    plot::{self, Axis, Corner, Line},
};

#[derive(Clone, Debug, Serialize)]
pub struct Score {
    pub images: usize,
    #[serde(flatten)]
    pub counts: Counts,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// 95%, by the bootstrap.
    pub f1_interval: Option<[f64; 2]>,
    /// Per mm² of tissue.
    pub false_calls_per_mm2: Option<f64>,
}

impl Score {
    pub fn new(images: usize, counts: Counts, f1_interval: Option<[f64; 2]>) -> Self {
        let false_calls_per_mm2 = (counts.area_mm2 > 0.).then(|| counts.false_calls as f64 / counts.area_mm2);
        Self {
            images,
            counts,
            precision: counts.precision(),
            recall: counts.recall(),
            f1: counts.f1(),
            f1_interval,
            false_calls_per_mm2,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct CaseScore {
    pub case: String,
    #[serde(flatten)]
    pub score: Score,
}

/// What can be told from images in which not every mitosis is marked. They give no precision, recall or F1: the
/// marks of a review are mostly the model's own calls, and a call without a mark may be right.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PartlyMarked {
    pub images: usize,
    pub tissue_mm2: f64,
    /// All calls, marked or not.
    pub calls: usize,
    pub marked_mitoses: usize,
    pub called_mitoses: usize,
    pub marked_lookalikes: usize,
    pub called_lookalikes: usize,
}

impl std::fmt::Display for PartlyMarked {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { images, tissue_mm2, calls, marked_mitoses, called_mitoses, marked_lookalikes, called_lookalikes } =
            self;
        write!(
            formatter,
            "{images} images are only partly marked, so they give no precision, recall or F1. In their \
             {tissue_mm2:.2} mm² the model makes {calls} calls: on {called_mitoses} of the {marked_mitoses} marked \
             mitoses, and on {called_lookalikes} of the {marked_lookalikes} marked non-mitoses."
        )
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// What was scored, in words.
    pub subject: String,
    /// One of each, or one per fold.
    pub models: Vec<String>,
    pub thresholds: Vec<f32>,
    #[serde(flatten)]
    pub overall: Score,
    /// "cases" or "images": what the overall interval resamples.
    pub resampled: &'static str,
    pub cases: Vec<CaseScore>,
    /// The images that take no part in the scores above; `None` if there are none.
    pub partly_marked: Option<PartlyMarked>,
    pub overlap: Vec<OverlapWarning>,
    /// Images that could not be scored, with the reason.
    pub failed: Vec<String>,
    /// Threshold, precision and recall, from the highest score down to the floor.
    pub curve: Vec<(f32, f64, f64)>,
    pub froc: Froc,
    /// `None` where boxes were matched by their overlap.
    pub stages: Option<MarkOutcomes>,
}

impl Evaluation {
    /// Sentences on the list of candidates and on the FROC curve, where there is anything to say.
    pub fn about_recall(&self) -> Vec<String> {
        let stages = self.stages.as_ref().and_then(|stages| stages.describe(self.overall.counts.area_mm2));
        stages.into_iter().chain(self.froc.describe()).collect()
    }
}

/// The paper's three views.
#[derive(Default, Serialize)]
pub struct Views {
    pub correct: Vec<Card>,
    pub false_positive: Vec<Card>,
    pub missed: Vec<Card>,
    /// One for every candidate, shown or not.
    #[serde(skip)]
    pub explanations: Vec<Explanation>,
}

/// Writes the page, the plots and the results as JSON. Gives the page's path.
pub fn write_evaluation(
    folder: &Path,
    evaluation: &Evaluation,
    views: &Views,
    explainer: &Explainer,
) -> Result<PathBuf> {
    let line = Line {
        name: Some("all thresholds; the dot is the model's".into()),
        points: evaluation.curve.iter().map(|&(_, precision, recall)| (recall, precision)).collect(),
        marked: evaluation.overall.recall.zip(evaluation.overall.precision),
    };
    let plot = plot::lines(
        Axis { title: "Recall", range: 0.0..1. },
        Axis { title: "Precision", range: 0.0..1. },
        &[line],
        Corner::LowerLeft,
    )?;
    let line = Line {
        name: Some("FROC; the dot is the model's threshold".into()),
        points: evaluation.froc.0.clone(),
        marked: evaluation.overall.false_calls_per_mm2.zip(evaluation.overall.recall),
    };
    let rates = evaluation.froc.0.iter().map(|point| point.0).chain([0., 1.]);
    let recall = Axis { title: "Recall", range: 0.0..1. };
    let froc = plot::lines(Axis::around("False calls per mm²", rates), recall, &[line], Corner::LowerRight)?;
    let about_recall = evaluation.about_recall();
    let cards = views.correct.iter().chain(&views.false_positive).chain(&views.missed);
    let about = AboutLibrary::new(explainer, &views.explanations, cards);
    let partly_marked = evaluation.partly_marked.as_ref().map(PartlyMarked::to_string);
    let page = folder.join("evaluation.html");
    write_whole(&folder.join("precision-recall.svg"), &plot)?;
    write_whole(&folder.join("froc.svg"), &froc)?;
    write_whole(&folder.join("evaluation.json"), serde_json::to_vec_pretty(evaluation)?)?;
    write_whole(
        &page,
        render(
            "mitosis-evaluation.html",
            context!(evaluation, partly_marked, views, about, about_recall, plot, froc, candidates => views.explanations.len()),
        )?,
    )?;
    Ok(page)
}

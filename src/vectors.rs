//! Prototypes for any model, from its features and scores.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use whyslide_job::Progress;
use whyslide_mitosis::paper;
use whyslide_prototypes::{Candidates, Explanation, Fidelity, Id, Library, Method, Settings, Shape, fit};
use whyslide_results::LibraryFile;

/// For a model about which nothing is known.
const THRESHOLD: f32 = 0.5;
const FLOOR_SHARE: f32 = 0.1;
/// Rows between two reports of progress.
const ROWS_AT_ONCE: usize = 8192;

/// A model's features for some things, and what it scored them.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// Row by row.
    pub features: &'a [f32],
    /// The features in a row.
    pub length: usize,
    /// From 0 to 1. An estimate needs none.
    pub scores: Option<&'a [f32]>,
}

impl Rows<'_> {
    fn count(&self) -> Result<usize> {
        ensure!(self.length > 0 && self.features.len().is_multiple_of(self.length), "each row needs its features");
        let count = self.features.len() / self.length;
        let scores = self.scores.map(<[f32]>::len);
        ensure!(
            scores.is_none_or(|scores| scores == count),
            "there are {count} rows, but {} scores",
            scores.unwrap_or(0)
        );
        Ok(count)
    }

    /// `ids` name the rows; by default their numbers do.
    pub fn candidates(&self, ids: Option<Vec<Id>>) -> Result<Candidates> {
        self.count()?;
        Candidates::of_rows(self.features, self.length, self.scores.context("the rows have no scores")?, ids)
    }
}

/// Whose way to train a detector, or to fit prototypes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// The best that we can make.
    #[default]
    Default,
    /// The prototype paper's, to the letter.
    Paper,
}

/// How to fit [`Prototypes`].
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Fitting {
    /// The score from which the model says yes; 0.5, or the paper's 0.969.
    pub threshold: Option<f32>,
    /// The lowest score to fit; a tenth of the threshold, or under one from 0.9 the paper's 0.85.
    pub floor: Option<f32>,
    /// The paper's starts from every candidate.
    pub preset: Preset,
    /// How likeness falls with distance.
    pub kernel: Shape,
    /// The same seed gives the same library.
    pub seed: u64,
}

impl Fitting {
    pub(crate) fn method(&self) -> Method {
        Method { paper: self.preset == Preset::Paper, kernel: self.kernel }
    }

    /// With the defaults filled in.
    pub fn settings(&self) -> Settings {
        let method = self.method();
        let threshold = self.threshold.unwrap_or(if method.paper { paper::THRESHOLD } else { THRESHOLD });
        let floor = self.floor.or(paper::floor_under(threshold).filter(|_| method.paper));
        Settings { seed: self.seed, ..method.settings(threshold, floor.unwrap_or(threshold * FLOOR_SHARE)) }
    }
}

/// A few examples that account for a model's scores.
///
/// ```
/// use whyslide::{Prototypes, Rows};
///
/// let angles: Vec<f32> = (0..200).map(|step| step as f32 / 100.).collect();
/// let features: Vec<f32> = angles.iter().flat_map(|angle| [angle.cos(), angle.sin()]).collect();
/// let scores: Vec<f32> = angles.iter().map(|angle| 0.1 + 0.4 * angle).collect();
/// let rows = Rows { features: &features, length: 2, scores: Some(&scores) };
///
/// let prototypes = Prototypes::fit(&rows.candidates(None)?, Default::default())?;
/// let last = prototypes.explain(rows, &())?.pop().unwrap();
/// assert!(last.estimate > 0. && last.contributions[0].weight > 0.);
/// # anyhow::Ok(())
/// ```
pub struct Prototypes(LibraryFile);

impl Prototypes {
    /// Chooses the examples and their weights.
    pub fn fit(candidates: &Candidates, fitting: Fitting) -> Result<Self> {
        LibraryFile::new(fit(candidates, &fitting.settings())?.library, None).map(Self)
    }

    /// Opens any library, also one of cells.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        LibraryFile::open(path.as_ref()).map(Self)
    }

    /// Never replaces a file of another kind.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        LibraryFile::FORMAT.check_destination(path.as_ref())?;
        self.0.save(path.as_ref())
    }

    /// The examples, and the transform between scores and targets.
    pub fn library(&self) -> &Library {
        &self.0.library
    }

    /// One for each row. Without scores, the targets are NaN.
    pub fn explain(&self, rows: Rows, progress: &dyn Progress) -> Result<Vec<Explanation>> {
        let count = rows.count()?;
        let library = self.library();
        let explain = |row: usize| {
            let score = rows.scores.map_or(0., |scores| scores[row]);
            ensure!((0.0..=1.).contains(&score), "row {row}: its score is {score}, not between 0 and 1");
            let features = &rows.features[row * rows.length..][..rows.length];
            let found = library.explain(features, score, |_| false).with_context(|| format!("row {row}"))?;
            Ok(Explanation { target: if rows.scores.is_some() { found.target } else { f64::NAN }, ..found })
        };
        progress.begin("Explaining", count);
        let mut explanations = Vec::with_capacity(count);
        for first in (0..count).step_by(ROWS_AT_ONCE) {
            let part = first..count.min(first + ROWS_AT_ONCE);
            explanations.extend(part.clone().into_par_iter().map(explain).collect::<Result<Vec<_>>>()?);
            progress.advance(part.len());
        }
        Ok(explanations)
    }

    /// The score that an explanation adds up to; `None` where no prototype reaches.
    pub fn estimated_score(&self, explanation: &Explanation) -> Option<f32> {
        (!explanation.contributions.is_empty()).then(|| self.library().transform.score(explanation.estimate))
    }

    /// How faithful and compact the explanations of these candidates are.
    pub fn fidelity(&self, candidates: &Candidates) -> Result<Fidelity> {
        Fidelity::of(self.library(), candidates, |_, _| false)
    }
}

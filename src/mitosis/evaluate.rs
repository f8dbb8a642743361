//! Scores models on labelled images.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{MarkedImage, OverlapWarning};
use whyslide_mitosis::Model;
use whyslide_predictions::scoring::{Counts, Matching, curve, f1_interval};
use whyslide_review::{CaseScore, Evaluation, Explainer, Score, Views};

use super::{
    Engine,
    views::{Scored, unreached, views},
};
use crate::{Progress, batch::few_at_a_time};

/// With fewer cases than this, resampling them says little, so images are resampled.
const ENOUGH_CASES: usize = 8;

/// Gathers the results of one model, or of one per fold.
#[derive(Default)]
pub struct Evaluator {
    models: Vec<String>,
    thresholds: Vec<f32>,
    by_case: BTreeMap<String, Vec<Counts>>,
    matchings: Vec<Matching>,
    overlap: Vec<OverlapWarning>,
    failed: Vec<String>,
    /// Kept only when the views are wanted.
    scored: Option<Vec<Scored>>,
}

impl Evaluator {
    pub fn with_views() -> Self {
        Self { scored: Some(Vec::new()), ..Self::default() }
    }

    /// `engine` runs `model`.
    pub fn score(
        &mut self,
        model: &Model,
        engine: &Engine,
        images: &[&MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.begin(model, engine, images, progress)?;
        let wants_views = self.scored.is_some();
        let score = |image: &&MarkedImage| {
            let slide = image.open()?;
            let (findings, matching) = engine.matched(image, &slide)?;
            let unreached = if wants_views { unreached(engine, image, &slide, &matching)? } else { Vec::new() };
            anyhow::Ok(Scored { findings, matching, unreached })
        };
        for (image, result) in images.iter().zip(few_at_a_time(images, |image| &image.path, score)) {
            progress.advance(1);
            match result {
                Ok(scored) => {
                    self.add(image, scored.matching.clone(), engine);
                    if let Some(kept) = &mut self.scored {
                        kept.push(scored);
                    }
                }
                Err(error) => self.failed.push(format!("{error:#}")),
            }
        }
        Ok(())
    }

    /// The same by the paper's rule, for a detector of boxes.
    pub fn score_boxes(
        &mut self,
        model: &Model,
        engine: &Engine,
        images: &[&MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.begin(model, engine, images, progress)?;
        for image in images {
            match engine.detector.matching_by_overlap(image) {
                Ok(matching) => self.add(image, matching, engine),
                Err(error) => self.failed.push(format!("{error:#}")),
            }
            progress.advance(1);
        }
        Ok(())
    }

    fn begin(
        &mut self,
        model: &Model,
        engine: &Engine,
        images: &[&MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.models.push(engine.model.clone());
        self.thresholds.push(engine.settings().threshold);
        progress.begin("Scoring", images.len());
        let scored: Vec<_> = images.iter().map(|image| &image.listed).collect();
        self.overlap.extend(model.seen.overlap(&scored, &scored)?);
        Ok(())
    }

    fn add(&mut self, image: &MarkedImage, matching: Matching, engine: &Engine) {
        self.by_case.entry(image.case.clone()).or_default().push(matching.counts(engine.settings().threshold));
        self.matchings.push(matching);
    }

    pub fn evaluation(&self, subject: String, seed: u64) -> Result<Evaluation> {
        ensure!(
            !self.matchings.is_empty(),
            "no image could be scored: {}",
            self.failed.first().map_or("there are none", String::as_str)
        );
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let case = |(case, images): (&String, &Vec<Counts>)| CaseScore {
            case: case.clone(),
            score: Score::new(images.len(), images.iter().copied().sum(), f1_interval(images, rng)),
        };
        let cases: Vec<CaseScore> = self.by_case.iter().map(case).collect();
        let (resampled, units): (_, Vec<Counts>) = if cases.len() >= ENOUGH_CASES {
            ("cases", cases.iter().map(|case| case.score.counts).collect())
        } else {
            ("images", self.by_case.values().flatten().copied().collect())
        };
        let points = curve(&self.matchings.iter().collect::<Vec<_>>()).into_iter();
        Ok(Evaluation {
            subject,
            models: self.models.clone(),
            thresholds: self.thresholds.clone(),
            overall: Score::new(self.matchings.len(), units.iter().copied().sum(), f1_interval(&units, rng)),
            resampled,
            cases,
            overlap: self.overlap.clone(),
            failed: self.failed.clone(),
            curve: points.filter_map(|(score, counts)| Some((score, counts.precision()?, counts.recall()?))).collect(),
        })
    }

    /// The three views, explained by `library` or else by one fitted to these images.
    pub fn views(
        &self,
        engine: &Engine,
        library: Option<&Path>,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<(Views, Explainer)> {
        views(self.scored.as_deref().unwrap_or_default(), engine, library, seed, progress)
    }
}

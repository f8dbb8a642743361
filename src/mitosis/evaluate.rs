//! Scores models on labelled images.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::{Label, MarkedImage, OverlapWarning};
use whyslide_job::Progress;
use whyslide_predictions::scoring::{Counts, Matching, curve, f1_interval};
use whyslide_report::{CaseScore, Evaluation, Froc, MarkOutcomes, PartlyMarked, Score, Views};
use whyslide_results::{Explainer, Findings};
use whyslide_slide::{Point, Slide};

use super::{
    counter::Counter,
    views::{Scored, unreached, views},
};
use crate::pipeline::map_in_groups;

/// With fewer cases than this, resampling them says little, so images are resampled.
const ENOUGH_CASES: usize = 8;

/// Gathers the results of one model, or of one per fold.
#[derive(Default)]
pub(crate) struct Evaluator<'a> {
    models: Vec<String>,
    thresholds: Vec<f32>,
    by_case: BTreeMap<String, Vec<Counts>>,
    matchings: Vec<Matching>,
    stages: Option<MarkOutcomes>,
    partly_marked: Option<PartlyMarked>,
    overlap: Vec<OverlapWarning>,
    failed: Vec<String>,
    /// Kept only when the views are wanted.
    scored: Option<Vec<Scored<'a>>>,
}

impl<'a> Evaluator<'a> {
    pub fn with_views() -> Self {
        Self { scored: Some(Vec::new()), ..Self::default() }
    }

    /// Scores the `images`, which are among those of the `dataset`.
    pub fn score(
        &mut self,
        counter: &Counter,
        images: &[&'a MarkedImage],
        dataset: &[MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.begin(counter, images, dataset, progress)?;
        let wants_views = self.scored.is_some();
        let score = |&image: &&'a MarkedImage| {
            let slide = image.open()?;
            let (findings, matching) = counter.matched(image, &slide)?;
            let lost = if image.exhaustive { lost_marks(image, &matching) } else { Vec::new() };
            let losses = losses(counter, &slide, &findings, &lost)?;
            let unreached = if wants_views { unreached(counter, &slide, &lost)? } else { Vec::new() };
            anyhow::Ok((Scored { image, findings, matching, unreached }, losses))
        };
        for result in map_in_groups(images, |image| &image.path, score) {
            progress.advance(1);
            match result {
                Ok((scored, _)) if !scored.image.exhaustive => {
                    self.add_partly_marked(scored.image, &scored.findings, &scored.matching);
                }
                Ok((scored, losses)) => {
                    self.add_stages(&scored, &losses);
                    self.add(scored.image, scored.matching.clone(), counter);
                    if let Some(kept) = &mut self.scored {
                        kept.push(scored);
                    }
                }
                Err(error) => self.failed.push(progress.describe(&error)),
            }
        }
        Ok(())
    }

    /// The same by the paper's rule, for a detector of boxes.
    pub fn score_boxes(
        &mut self,
        counter: &Counter,
        images: &[&MarkedImage],
        dataset: &[MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.begin(counter, images, dataset, progress)?;
        for image in images {
            if !image.exhaustive {
                self.failed.push(format!("{}: not every mitosis in it is marked", image.path.display()));
            } else {
                match counter.detector.matching_by_overlap(image) {
                    Ok(matching) => self.add(image, matching, counter),
                    Err(error) => self.failed.push(progress.describe(&error)),
                }
            }
            progress.advance(1);
        }
        Ok(())
    }

    fn begin(
        &mut self,
        counter: &Counter,
        images: &[&MarkedImage],
        dataset: &[MarkedImage],
        progress: &dyn Progress,
    ) -> Result<()> {
        self.models.push(counter.model().into());
        self.thresholds.push(counter.settings().threshold);
        progress.begin("Scoring", images.len());
        let scored: Vec<_> = images.iter().map(|image| &image.listed).collect();
        let all: Vec<_> = dataset.iter().map(|image| &image.listed).collect();
        self.overlap.extend(counter.provenance.overlap(&scored, &all)?);
        Ok(())
    }

    fn add(&mut self, image: &MarkedImage, matching: Matching, counter: &Counter) {
        self.by_case.entry(image.case.clone()).or_default().push(matching.counts(counter.settings().threshold));
        self.matchings.push(matching);
    }

    fn add_stages(&mut self, Scored { findings, matching, .. }: &Scored, losses: &[Loss]) {
        let lost = |stage: Loss| losses.iter().filter(|&&loss| loss == stage).count();
        let called = matching.counts(findings.record.settings.threshold).hits;
        let total = self.stages.get_or_insert_default();
        total.outside_tissue += lost(Loss::OutsideTissue);
        total.not_proposed += lost(Loss::NotProposed);
        total.under_floor += lost(Loss::UnderFloor);
        total.borderline += matching.marks - losses.len() - called;
        total.called += called;
        total.candidates += findings.figures.len();
    }

    fn add_partly_marked(&mut self, image: &MarkedImage, findings: &Findings, matching: &Matching) {
        let record = &findings.record;
        let lookalikes = image.marks.iter().filter(|mark| mark.label == Label::NonMitosis).map(|mark| mark.at);
        let lookalikes: Vec<_> = lookalikes.collect();
        let other_calls = findings.called().iter().zip(&matching.detections).filter(|(_, (_, mark))| mark.is_none());
        let other_calls: Vec<_> = other_calls.map(|(call, _)| (call.at, call.score)).collect();
        let on_lookalikes = Matching::new(&other_calls, &lookalikes, record.image.mpp, record.tissue_mm2);

        let total = self.partly_marked.get_or_insert_default();
        total.images += 1;
        total.tissue_mm2 += record.tissue_mm2;
        total.calls += findings.called().len();
        total.marked_mitoses += matching.marks;
        total.called_mitoses += matching.counts(record.settings.threshold).hits;
        total.marked_lookalikes += lookalikes.len();
        total.called_lookalikes += on_lookalikes.counts(record.settings.threshold).hits;
    }

    pub fn evaluation(&self, subject: String, seed: u64) -> Result<Evaluation> {
        ensure!(
            !self.matchings.is_empty() || self.partly_marked.is_some(),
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
        let froc = points.clone().filter(|(_, counts)| counts.area_mm2 > 0.);
        let froc = froc.filter_map(|(_, counts)| Some((counts.false_calls as f64 / counts.area_mm2, counts.recall()?)));
        Ok(Evaluation {
            froc: Froc(froc.collect()),
            stages: self.stages.clone(),
            subject,
            models: self.models.clone(),
            thresholds: self.thresholds.clone(),
            overall: Score::new(self.matchings.len(), units.iter().copied().sum(), f1_interval(&units, rng)),
            resampled,
            cases,
            partly_marked: self.partly_marked.clone(),
            overlap: self.overlap.clone(),
            failed: self.failed.clone(),
            curve: points.filter_map(|(score, counts)| Some((score, counts.precision()?, counts.recall()?))).collect(),
        })
    }

    /// The three views, explained by the counter's library or else by one fitted to these images.
    pub fn views(&self, counter: &Counter, progress: &dyn Progress) -> Result<(Views, Explainer)> {
        match &self.scored {
            Some(scored) => views(scored, counter, progress),
            None => Ok((Views::default(), Explainer::Missing("The figures were not asked for.".into()))),
        }
    }
}

/// Why a marked mitosis has no candidate.
#[derive(Clone, Copy, PartialEq)]
enum Loss {
    OutsideTissue,
    NotProposed,
    UnderFloor,
}

/// The marked mitoses that no candidate reached.
fn lost_marks(image: &MarkedImage, matching: &Matching) -> Vec<Point> {
    let reached: HashSet<usize> = matching.detections.iter().filter_map(|(_, mark)| *mark).collect();
    image.mitoses().enumerate().filter(|(index, _)| !reached.contains(index)).map(|(_, at)| at).collect()
}

fn losses(counter: &Counter, slide: &Slide, findings: &Findings, lost: &[Point]) -> Result<Vec<Loss>> {
    let area = findings.counted_area()?;
    let loss = |&at: &Point| {
        Ok(if !area.tissue().holds(slide.nearest(at)) {
            Loss::OutsideTissue
        } else if counter.detector.proposes(slide, at)? {
            Loss::UnderFloor
        } else {
            Loss::NotProposed
        })
    };
    lost.iter().map(loss).collect()
}

//! Collects the paper's three views while a model is scored: correct, false positive, missed.

use std::path::Path;

use anyhow::Result;
use whyslide_dataset::MarkedImage;
use whyslide_predictions::scoring::Matching;
use whyslide_review::{Card, Explainer, Figure, Findings, PICTURE_PIXEL, PICTURE_SIDE, Record, Views, picture_at};
use whyslide_slide::{Point, Slide};

use super::{
    Engine,
    library::{Offered, explainer_for},
    pool::Pool,
};
use crate::Progress;

const MOST_PER_VIEW: usize = 100;

/// One scored image, with the marks that no candidate reached judged as if one had.
pub(crate) struct Scored {
    pub findings: Findings,
    pub matching: Matching,
    pub unreached: Vec<Figure>,
}

pub(crate) fn unreached(
    engine: &Engine,
    image: &MarkedImage,
    slide: &Slide,
    matching: &Matching,
) -> Result<Vec<Figure>> {
    let is_reached = |index: usize| matching.detections.iter().any(|(_, mark)| *mark == Some(index));
    let places: Vec<Point> =
        image.mitoses().enumerate().filter(|(index, _)| !is_reached(*index)).map(|(_, at)| at).collect();
    let pictures = places
        .iter()
        .map(|&at| slide.read(slide.around(at, PICTURE_PIXEL, PICTURE_SIDE)))
        .collect::<Result<Vec<_>>>()?;
    let judged = places.into_iter().zip(engine.detector.classify_pictures(&pictures, PICTURE_PIXEL)?);
    judged
        .map(|(at, (score, features))| {
            Ok(Figure { at, score, features, picture: Some(picture_at(slide, at)?), fade: None })
        })
        .collect()
}

pub(crate) fn views(
    scored: &[Scored],
    engine: &Engine,
    library: Option<&Path>,
    seed: u64,
    progress: &dyn Progress,
) -> Result<(Views, Explainer)> {
    let mut pool = Pool::new(seed);
    scored.iter().for_each(|image| pool.add(&image.findings, Some(&image.matching)));
    let (offered, settings) = (library.map(Offered::open).transpose()?, engine.settings());
    let explainer = explainer_for(&pool, offered.as_ref(), (&engine.model, settings), engine, progress)?;

    let [mut correct, mut false_positive, mut missed] = [Vec::new(), Vec::new(), Vec::new()];
    let mut explanations = Vec::new();
    for Scored { findings: Findings { record, figures, .. }, matching, unreached } in scored {
        for (figure, (_, mark)) in figures.iter().zip(&matching.detections) {
            explanations.extend(explainer.explain(record, figure)?);
            match (figure.score >= settings.threshold, mark.is_some()) {
                (true, true) => correct.push((record, figure, "")),
                (true, false) => false_positive.push((record, figure, "")),
                (false, true) => missed.push((record, figure, "")),
                (false, false) => {}
            }
        }
        missed.extend(
            unreached
                .iter()
                .map(|figure| (record, figure, "; no candidate was kept here, so this is the score at the mark")),
        );
    }
    let cards = |mut entries: Vec<(&Record, &Figure, &str)>| -> Result<Vec<Card>> {
        entries.retain(|(_, figure, _)| figure.picture.is_some());
        entries.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        let spread = entries.iter().enumerate().step_by(entries.len().div_ceil(MOST_PER_VIEW).max(1));
        let card = |(index, &(record, figure, remark)): (usize, &(&Record, &Figure, &str))| {
            let mut card = explainer.card(index + 1, record, figure, explainer.explain(record, figure)?.as_ref());
            card.caption = Some(format!("{}{remark}", record.image));
            Ok(card)
        };
        spread.map(card).collect()
    };
    let views = Views {
        correct: cards(correct)?,
        false_positive: cards(false_positive)?,
        missed: cards(missed)?,
        explanations,
    };
    Ok((views, explainer))
}

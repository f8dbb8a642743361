//! Collects the paper's three views while a model is scored: correct, false positive, missed.

use anyhow::Result;
use whyslide_dataset::MarkedImage;
use whyslide_job::Progress;
use whyslide_predictions::{Detection, scoring::Matching};
use whyslide_report::{Card, Views};
use whyslide_results::{Explainer, Findings, PICTURE_PIXEL, PICTURE_SIDE, Record, picture_at};
use whyslide_slide::{Point, Slide};

use super::{
    counter::Counter,
    library::{open_with_pictures, too_few},
    pool::Pool,
};

const MOST_PER_VIEW: usize = 100;

pub(crate) struct Scored<'a> {
    pub image: &'a MarkedImage,
    pub findings: Findings,
    pub matching: Matching,
    /// The marks that no candidate reached, each classified as if one had.
    pub unreached: Vec<Detection>,
}

/// Classifies the cells at these places, where no candidate is.
pub(crate) fn unreached(counter: &Counter, slide: &Slide, places: &[Point]) -> Result<Vec<Detection>> {
    let pictures = places
        .iter()
        .map(|&at| slide.read(slide.around(at, PICTURE_PIXEL, PICTURE_SIDE)))
        .collect::<Result<Vec<_>>>()?;
    let classified = places.iter().copied().zip(counter.detector.classify_pictures(&pictures, PICTURE_PIXEL)?);
    classified
        .map(|(at, (score, features))| {
            Ok(Detection { picture: Some(picture_at(slide, at)?), ..Detection::new(at, score, features) })
        })
        .collect()
}

/// The counter's library, refitted if need be, or else one fitted to the scored images.
fn explainer_for(scored: &[Scored], counter: &Counter, progress: &dyn Progress) -> Result<Explainer> {
    let mut pool = Pool::new(counter.seed);
    for one in scored {
        pool.add(&one.findings, Some((one.image, &one.matching)));
    }
    let scoring = counter.scoring();
    Ok(match counter.library.as_deref().map(open_with_pictures).transpose()? {
        Some(library) if library.suits(&scoring) => Explainer::Library(library),
        Some(library) => Explainer::Library(pool.refit_for_run(&library, &scoring, Some(counter), progress)?),
        None => pool.fit(&scoring).map_or_else(|cause| Explainer::Missing(too_few(&cause)), Explainer::Library),
    })
}

pub(crate) fn views(scored: &[Scored], counter: &Counter, progress: &dyn Progress) -> Result<(Views, Explainer)> {
    let explainer = explainer_for(scored, counter, progress)?;
    let settings = counter.settings();
    let [mut correct, mut false_positive, mut missed] = [Vec::new(), Vec::new(), Vec::new()];
    let mut explanations = Vec::new();
    for Scored { findings: Findings { record, figures, .. }, matching, unreached, .. } in scored {
        for (figure, (_, mark)) in figures.iter().zip(&matching.detections) {
            explanations.extend(explainer.explain(&record.image, figure)?);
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
    let cards = |mut entries: Vec<(&Record, &Detection, &str)>| -> Result<Vec<Card>> {
        entries.retain(|(_, figure, _)| figure.picture.is_some());
        entries.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        let spread = entries.iter().enumerate().step_by(entries.len().div_ceil(MOST_PER_VIEW).max(1));
        let card = |(index, &(record, figure, remark)): (usize, &(&Record, &Detection, &str))| {
            let mut card =
                Card::new(index + 1, record, figure, &explainer, explainer.explain(&record.image, figure)?.as_ref());
            card.caption = Some(format!("{}{remark}", record.image.name));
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

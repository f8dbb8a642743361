//! A figure with its explanation, ready for a page.

use std::collections::BTreeMap;

use serde::Serialize;
use whyslide_dataset::Label;
use whyslide_predictions::{Detection, FadeMap};
use whyslide_prototypes::{Explanation, Id, r2};
use whyslide_results::{Explainer, PICTURE_PIXEL, PICTURE_SIDE, Record};
use whyslide_slide::Microns;

use crate::page::data_url;

/// An estimate this far from the score does not account for it.
const POOR_FIT: f32 = 0.15;

#[derive(Serialize)]
pub struct Card {
    /// Counts from 1, as the marks on the image do.
    pub number: usize,
    /// Names the image, on a page that has cards of many.
    pub caption: Option<String>,
    x: f64,
    y: f64,
    score: f32,
    called: bool,
    atypical: Option<f32>,
    picture: Option<String>,
    fade: Option<FadeMap>,
    /// The side of the picture.
    extent: Microns,
    estimate: Option<f32>,
    doubt: Option<Doubt>,
    examples: Vec<CardExample>,
}

/// Why an explanation should not be relied on.
#[derive(Clone, Copy, Serialize)]
enum Doubt {
    #[serde(rename = "Not covered: the library has no example like this cell, so it cannot explain the score.")]
    Uncovered,
    #[serde(rename = "This score is below the range that the library was fitted to.")]
    BelowFloor,
    #[serde(rename = "The examples add up to the other side of the threshold, so they do not explain this call.")]
    OtherSide,
    #[serde(rename = "The examples account for this score poorly.")]
    PoorFit,
}

#[derive(Serialize)]
struct CardExample {
    prototype: usize,
    id: Id,
    score: f32,
    weight: f64,
    /// Its share of the absolute weights shown.
    share: f64,
    label: Option<Label>,
}

/// What a page says of the library as a whole.
#[derive(Default, Serialize)]
pub(crate) struct AboutLibrary {
    missing: Option<String>,
    size: usize,
    unverified: usize,
    r2: Option<f64>,
    uncovered: usize,
    /// Each prototype's picture stands once in a page, however many cards show it.
    pictures: BTreeMap<usize, String>,
}

impl Card {
    pub fn new(
        number: usize,
        record: &Record,
        figure: &Detection,
        explainer: &Explainer,
        explanation: Option<&Explanation>,
    ) -> Card {
        let Detection { at, score, .. } = *figure;
        let called = score >= record.settings.threshold;
        let bare = Card {
            number,
            caption: None,
            x: at.x,
            y: at.y,
            score,
            called,
            atypical: figure.atypical,
            picture: figure.picture.as_ref().map(data_url),
            fade: figure.fade.clone(),
            extent: Microns(PICTURE_PIXEL.0 * f64::from(PICTURE_SIDE)),
            estimate: None,
            doubt: None,
            examples: Vec::new(),
        };
        let Some((file, explanation)) = explainer.library().zip(explanation) else { return bare };
        if explanation.contributions.is_empty() {
            return Card { doubt: Some(Doubt::Uncovered), ..bare };
        }
        let estimate = file.library.transform.score(explanation.estimate);
        let doubts = [
            (score < record.settings.floor, Doubt::BelowFloor),
            ((explanation.estimate >= 0.) != called, Doubt::OtherSide),
            ((estimate - score).abs() > POOR_FIT, Doubt::PoorFit),
        ];
        let total: f64 = explanation.contributions.iter().map(|one| one.weight.abs()).sum();
        let examples = explanation.contributions.iter().map(|one| {
            let prototype = &file.library.prototypes[one.prototype];
            CardExample {
                prototype: one.prototype,
                id: prototype.id.clone(),
                score: prototype.score,
                weight: one.weight,
                share: one.weight.abs() / total,
                label: file.cells()[one.prototype].label,
            }
        });
        let doubt = doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt));
        Card { estimate: Some(estimate), doubt, examples: examples.collect(), ..bare }
    }
}

impl AboutLibrary {
    pub(crate) fn new<'a>(
        explainer: &Explainer,
        explanations: &[Explanation],
        cards: impl Iterator<Item = &'a Card>,
    ) -> Self {
        match explainer {
            Explainer::Missing(reason) => Self { missing: Some(reason.clone()), ..Self::default() },
            Explainer::Library(file) => {
                let mut pictures = BTreeMap::new();
                for shown in cards.flat_map(|card| &card.examples) {
                    pictures.entry(shown.prototype).or_insert_with(|| data_url(&file.cells()[shown.prototype].picture));
                }
                Self {
                    missing: None,
                    size: file.cells().len(),
                    unverified: file.cells().iter().filter(|cell| cell.label.is_none()).count(),
                    r2: r2(explanations.iter().map(|one| (one.target, one.estimate))),
                    uncovered: explanations.iter().filter(|one| one.contributions.is_empty()).count(),
                    pictures,
                }
            }
        }
    }
}

//! A figure with its explanation, ready for a page.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::Serialize;
use whyslide_dataset::Label;
use whyslide_predictions::FadeMap;
use whyslide_prototypes::{Explanation, Id, r2};
use whyslide_slide::Microns;

use super::exports::Mitoses;
use crate::{
    Figure, ImageFolder, Job, LibraryFile, Origin, PICTURE_PIXEL, PICTURE_SIDE, RUN_LIBRARY, Record, page::data_url,
};

/// An estimate this far from the score does not account for it.
const POOR_FIT: f32 = 0.15;

/// A library that suits the figures at hand, or why there is none.
pub enum Explainer {
    Library(LibraryFile),
    Missing(String),
}

#[derive(Serialize)]
pub struct Card {
    /// Counts from 1, as the marks on the image do.
    pub number: usize,
    /// Where the card stands among others of many images, and what else to say of it.
    pub caption: Option<String>,
    x: f64,
    y: f64,
    score: f32,
    accepted: bool,
    picture: Option<String>,
    fade: Option<FadeMap>,
    /// The side of the picture.
    extent: Microns,
    estimate: Option<f32>,
    doubt: Option<Doubt>,
    examples: Vec<Shown>,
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
struct Shown {
    prototype: usize,
    id: Id,
    score: f32,
    weight: f64,
    /// Of the absolute weights shown.
    share: f64,
    label: Option<Label>,
}

/// What a page says of the library as a whole.
#[derive(Default, Serialize)]
pub(crate) struct About {
    missing: Option<String>,
    size: usize,
    unverified: usize,
    r2: Option<f64>,
    uncovered: usize,
    /// Each prototype's picture stands once in a page, however many cards show it.
    pictures: BTreeMap<usize, String>,
}

impl Explainer {
    /// The library that explained a folder's results. Version 0.1.0 kept no copy of it, so failing that, `named` or
    /// the run's own, if it suits them.
    pub fn of(folder: &ImageFolder, named: Option<&Path>) -> Result<Self> {
        let Some(Mitoses { record: Record { model, settings, .. }, library: id, .. }) = folder.results()? else {
            return Ok(Self::Missing("No mitoses were looked for in this image.".into()));
        };
        let results = folder.results_folder();
        let kept = id.as_ref().map(|id| LibraryFile::kept_path(results, id));
        let paths = [kept, named.map(Into::into), Some(results.join(RUN_LIBRARY))].into_iter().flatten();
        let mut files = paths.filter(|path| path.exists()).map(|path| LibraryFile::open(&path));
        let suited =
            files.find(|file| !file.as_ref().is_ok_and(|file| !file.suits(&model, settings.threshold, settings.floor)));
        let reason = if id.is_some() {
            "The library that explained these results is not with them: `whyslide mitosis explain DIR --prototypes FILE` \
             brings it in."
        } else {
            "These results have no library of examples. One is fitted when a detection ends with at least 8 candidates."
        };
        Ok(suited.transpose()?.map_or(Self::Missing(reason.into()), Self::Library))
    }

    /// That of the slide with this name, or else of the first that has a library, and that slide's name.
    pub fn first(results: &Path, slide: Option<&str>, named: Option<&Path>) -> Result<(String, Self)> {
        let folders = match slide {
            Some(name) => vec![ImageFolder::named(results, name, Job::Mitoses)?],
            None if results.exists() => ImageFolder::all(results, Job::Mitoses)?,
            None => Vec::new(),
        };
        let mut found = (String::new(), Self::Missing("There are no results of mitosis detection here.".into()));
        for folder in folders.into_iter().filter(ImageFolder::is_finished) {
            found = (folder.name(), Self::of(&folder, named)?);
            if found.1.library().is_some() {
                break;
            }
        }
        Ok(found)
    }

    pub fn library(&self) -> Option<&LibraryFile> {
        if let Self::Library(file) = self { Some(file) } else { None }
    }

    /// Identifies the library.
    pub(crate) fn id(&self) -> Option<String> {
        self.library().map(LibraryFile::id)
    }

    /// Whether the folder's results are already explained by this library.
    pub fn has_explained(&self, folder: &ImageFolder) -> bool {
        let used = folder.results::<Mitoses>().ok().flatten().and_then(|results| results.library);
        used.is_some() && used == self.id()
    }

    /// The figure never takes part in its own explanation.
    pub fn explain(&self, record: &Record, figure: &Figure) -> Result<Option<Explanation>> {
        let origin = Origin::of(record, figure);
        let explain = |file: &LibraryFile| {
            file.library
                .explain(&figure.features, figure.score, |index| file.cells()[index].origin.is_same_cell(&origin))
        };
        self.library().map(explain).transpose()
    }

    pub fn card(&self, number: usize, record: &Record, figure: &Figure, explanation: Option<&Explanation>) -> Card {
        let (at, score, threshold) = (figure.at, figure.score, record.settings.threshold);
        let (accepted, picture) = (score >= threshold, figure.picture.as_ref().map(data_url));
        let bare = Card {
            number,
            caption: None,
            x: at.x,
            y: at.y,
            score,
            accepted,
            picture,
            fade: figure.fade.clone(),
            extent: Microns(PICTURE_PIXEL.0 * f64::from(PICTURE_SIDE)),
            estimate: None,
            doubt: None,
            examples: Vec::new(),
        };
        let Some((file, explanation)) = self.library().zip(explanation) else { return bare };
        if explanation.contributions.is_empty() {
            return Card { doubt: Some(Doubt::Uncovered), ..bare };
        }
        let estimate = file.library.transform.score(explanation.estimate);
        let doubts = [
            (score < record.settings.floor, Doubt::BelowFloor),
            ((explanation.estimate >= 0.) != accepted, Doubt::OtherSide),
            ((estimate - score).abs() > POOR_FIT, Doubt::PoorFit),
        ];
        let total: f64 = explanation.contributions.iter().map(|one| one.weight.abs()).sum();
        let examples = explanation.contributions.iter().map(|one| {
            let (prototype, label) = (&file.library.prototypes[one.prototype], file.cells()[one.prototype].label);
            Shown {
                prototype: one.prototype,
                id: prototype.id.clone(),
                score: prototype.score,
                weight: one.weight,
                share: one.weight.abs() / total,
                label,
            }
        });
        let doubt = doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt));
        Card { estimate: Some(estimate), doubt, examples: examples.collect(), ..bare }
    }

    pub(crate) fn about<'a>(&self, explanations: &[&Explanation], cards: impl Iterator<Item = &'a Card>) -> About {
        match self {
            Self::Missing(reason) => About { missing: Some(reason.clone()), ..About::default() },
            Self::Library(file) => {
                let mut pictures = BTreeMap::new();
                for shown in cards.flat_map(|card| &card.examples) {
                    pictures.entry(shown.prototype).or_insert_with(|| data_url(&file.cells()[shown.prototype].picture));
                }
                About {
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

impl Origin {
    pub fn of(record: &Record, figure: &Figure) -> Self {
        Self { image: record.image.clone(), fingerprint: record.fingerprint.clone(), at: figure.at, mpp: record.mpp }
    }
}

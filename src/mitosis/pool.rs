//! A bounded, seeded sample of a run's candidates, from which a library is fitted.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use whyslide_dataset::{Label, MarkedImage};
use whyslide_job::{Progress, Setting, SettingError};
use whyslide_predictions::{
    Detection,
    scoring::{HIT_RADIUS, Matching},
};
use whyslide_prototypes::{Candidates, Fitted, Id, Method, Settings, fit};
use whyslide_results::{Example, Examples, Findings, LibraryFile, Origin, PICTURE_PIXEL, Scoring};
use whyslide_store::fingerprint;

use super::counter::Counter;

const MOST: usize = 10_000;

struct Member {
    origin: Origin,
    label: Option<Label>,
    figure: Detection,
}

pub(crate) struct Pool {
    pub method: Method,
    seed: u64,
    /// Keyed by a hash of the seed and the cell, so that the sample does not depend on the order of the images,
    /// and a copy of an image adds nothing.
    members: BTreeMap<String, Member>,
}

impl Pool {
    pub fn new(seed: u64) -> Self {
        Self { method: Method::default(), seed, members: BTreeMap::new() }
    }

    /// With `marks`, the candidates get their true labels, as far as those are known.
    pub fn add(&mut self, findings: &Findings, marks: Option<(&MarkedImage, &Matching)>) {
        for (index, figure) in findings.figures.iter().enumerate() {
            let origin = Origin::new(&findings.record.image, figure.at);
            let label = marks.and_then(|(image, matching)| {
                if matching.detections[index].1.is_some() {
                    return Some(Label::Mitosis);
                }
                let mut lookalikes = image.marks.iter().filter(|mark| mark.label == Label::NonMitosis);
                let is_known =
                    image.exhaustive || lookalikes.any(|mark| origin.mpp.distance(mark.at, figure.at) <= HIT_RADIUS);
                is_known.then_some(Label::NonMitosis)
            });
            let Origin { fingerprint: image, at, .. } = &origin;
            let key = fingerprint([format!("{} {image} {} {}", self.seed, at.x, at.y).as_bytes()]);
            self.members.entry(key).or_insert_with(|| Member { origin, label, figure: figure.clone() });
            if self.members.len() > MOST {
                self.members.pop_last();
            }
        }
    }

    /// Every member, and where each is.
    pub fn candidates(&self) -> Result<(Candidates, Vec<Origin>)> {
        let mut candidates = Candidates::default();
        for Member { figure, .. } in self.members.values() {
            candidates.push_unselectable(&figure.features, figure.score)?;
        }
        Ok((candidates, self.members.values().map(|member| member.origin.clone()).collect()))
    }

    /// A library whose examples come from this pool.
    pub fn fit(&self, scoring: &Scoring) -> Result<LibraryFile> {
        let mut candidates = Candidates::default();
        let mut cells = Vec::new();
        let mut taken = HashSet::new();
        for Member { origin, label, figure } in self.members.values() {
            let Some(picture) = figure.picture.clone() else { continue };
            let name = format!("{}@{},{}", origin.image, origin.at.x, origin.at.y);
            // Two images may share a name.
            let id = if taken.insert(name.clone()) { name } else { format!("{name}/{}", &origin.fingerprint[..8]) };
            candidates.push(Id::Text(id), &figure.features, figure.score)?;
            cells.push(Example { origin: origin.clone(), label: *label, picture });
        }
        self.fit_examples(
            candidates,
            Examples { model: scoring.model.clone(), pixel: PICTURE_PIXEL, cells },
            self.method.settings(scoring.threshold, scoring.floor),
            |member| member.figure.picture.is_none(),
        )
    }

    /// [`Pool::refit`], with a note to the user.
    pub fn refit_for_run(
        &self,
        file: &LibraryFile,
        scoring: &Scoring,
        counter: Option<&Counter>,
        progress: &dyn Progress,
    ) -> Result<LibraryFile> {
        progress.note("The library was made for another model or threshold: refitting from its examples (its file stays as it is)");
        self.refit(file, scoring, counter).context("cannot refit the library")
    }

    /// A library with the examples of `file`, fitted to the pool's scores. The counter is needed only if the file
    /// is another model's.
    pub fn refit(&self, file: &LibraryFile, scoring: &Scoring, counter: Option<&Counter>) -> Result<LibraryFile> {
        let examples = file
            .examples
            .as_ref()
            .context("it was fitted to bare features, so it has no pictures to show or to refit from")?;
        let prototypes = &file.library.prototypes;
        let classified = if examples.model == scoring.model {
            prototypes.iter().map(|prototype| (prototype.score, prototype.direction.clone())).collect()
        } else {
            let message = "it was made for another model: name the model that made these results";
            let counter = counter.filter(|counter| counter.model() == scoring.model);
            let counter = counter.ok_or_else(|| SettingError::new(message, [Setting::Model]))?;
            let pictures = examples.cells.iter().map(|cell| cell.picture.decode()).collect::<Result<Vec<_>>>()?;
            counter.detector.classify_pictures(&pictures, examples.pixel)?
        };
        let mut candidates = Candidates::default();
        for (prototype, (score, features)) in prototypes.iter().zip(classified) {
            candidates.push(prototype.id.clone(), &features, score)?;
        }
        let is_new = |member: &Member| !examples.cells.iter().any(|cell| cell.origin.is_same_cell(&member.origin));
        let settings = Method { kernel: file.library.kernel, ..self.method }.settings(scoring.threshold, scoring.floor);
        self.fit_examples(candidates, Examples { model: scoring.model.clone(), ..examples.clone() }, settings, is_new)
    }

    /// `examples` has a cell for each of `candidates`. The members that pass `also` are fitted without being shown.
    fn fit_examples(
        &self,
        mut candidates: Candidates,
        examples: Examples,
        settings: Settings,
        also: impl Fn(&Member) -> bool,
    ) -> Result<LibraryFile> {
        for Member { figure, .. } in self.members.values().filter(|member| also(member)) {
            candidates.push_unselectable(&figure.features, figure.score)?;
        }
        let settings = Settings { leave_self_out: true, seed: self.seed, ..settings };
        let Fitted { library, rows } = fit(&candidates, &settings)?;
        let cells = rows.into_iter().map(|row| examples.cells[row].clone()).collect();
        LibraryFile::new(library, Some(Examples { cells, ..examples }))
    }
}

//! A bounded, seeded sample of a run's candidates, from which a library is fitted.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use whyslide_dataset::Label;
use whyslide_predictions::scoring::Matching;
use whyslide_prototypes::{Candidates, Fitted, Id, Method, Settings, fit};
use whyslide_review::{Example, Examples, Figure, Findings, LibraryFile, Origin, PICTURE_PIXEL, RunSettings};
use whyslide_store::fingerprint;

use super::Engine;

const MOST: usize = 10_000;

struct Member {
    origin: Origin,
    label: Option<Label>,
    figure: Figure,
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

    /// With a `matching`, the candidates get their true labels.
    pub fn add(&mut self, findings: &Findings, matching: Option<&Matching>) {
        for (index, figure) in findings.figures.iter().enumerate() {
            let origin = Origin::of(&findings.record, figure);
            let label =
                matching.map(|all| if all.detections[index].1.is_some() { Label::Mitosis } else { Label::NonMitosis });
            let key = fingerprint([format!("{} {} {:?}", self.seed, origin.fingerprint, origin.at).as_bytes()]);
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
    pub fn fit(&self, model: &str, settings: RunSettings) -> Result<LibraryFile> {
        let (mut candidates, mut cells, mut taken) = (Candidates::default(), Vec::new(), HashSet::new());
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
            Examples { model: model.into(), pixel: PICTURE_PIXEL, cells },
            self.method.settings(settings.threshold, settings.floor),
            |member| member.figure.picture.is_none(),
        )
    }

    /// A library with the examples of `file`, made for `model`, which is the engine's or else the file's own.
    /// The pool only tells it what to fit.
    pub fn refit(
        &self,
        file: &LibraryFile,
        model: &str,
        engine: &Engine,
        settings: RunSettings,
    ) -> Result<LibraryFile> {
        let examples = file
            .examples
            .as_ref()
            .context("it was fitted to bare features, so it has no pictures to show or to refit from")?;
        let prototypes = &file.library.prototypes;
        let judged = if examples.model == model {
            prototypes.iter().map(|prototype| (prototype.score, prototype.direction.clone())).collect()
        } else {
            ensure!(
                engine.model == model,
                "it belongs to another model: to refit it, name the results' own with --model"
            );
            let pictures = examples.cells.iter().map(|cell| cell.picture.decode()).collect::<Result<Vec<_>>>()?;
            engine.detector.classify_pictures(&pictures, examples.pixel)?
        };
        let mut candidates = Candidates::default();
        for (prototype, (score, features)) in prototypes.iter().zip(judged) {
            candidates.push(prototype.id.clone(), &features, score)?;
        }
        let is_new = |member: &Member| !examples.cells.iter().any(|cell| cell.origin.is_same_cell(&member.origin));
        let settings =
            Method { kernel: file.library.kernel, ..self.method }.settings(settings.threshold, settings.floor);
        self.fit_examples(candidates, Examples { model: model.into(), ..examples.clone() }, settings, is_new)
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
        Ok(LibraryFile { library, examples: Some(Examples { cells, ..examples }) })
    }
}

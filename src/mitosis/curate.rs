//! A person's changes to the library that explains a folder of results.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use whyslide_dataset::Label;
use whyslide_prototypes::{Candidates, Fidelity, Id, Library, Prototype, Settings};
use whyslide_review::{
    Comparison, Edits, Example, Examples, Explainer, Findings, Identity, ImageFolder, Job, LibraryFile, Origin,
    RUN_LIBRARY, RunSettings, Specimen, Survey, Surveyed, merge, publish,
};
use whyslide_slide::Point;

use super::{Engine, pool::Pool};
use crate::Progress;

/// How often a promoted figure may displace an unverified prototype that makes it needless.
const MOST_DISPLACED: usize = 3;

type Entry = (Prototype, Example);

pub struct Curator<'a> {
    results: &'a Path,
    engine: &'a Engine,
    file: LibraryFile,
    /// The results with the library's model, threshold and floor, and a sample of their candidates.
    folders: Vec<ImageFolder>,
    pool: Pool,
    candidates: Candidates,
    origins: Vec<Origin>,
}

fn entries(file: &LibraryFile) -> Vec<Entry> {
    file.library.prototypes.iter().cloned().zip(file.cells().iter().cloned()).collect()
}

fn with_entries(file: &LibraryFile, entries: Vec<Entry>) -> LibraryFile {
    let (prototypes, cells) = entries.into_iter().unzip();
    let examples = file.examples.clone().map(|examples| Examples { cells, ..examples });
    LibraryFile { library: Library { prototypes, ..file.library.clone() }, examples }
}

fn has(file: &LibraryFile, id: &Id) -> bool {
    file.library.prototypes.iter().any(|prototype| prototype.id == *id)
}

impl<'a> Curator<'a> {
    /// For the library that explains `slide`, or else the first slide that has one. `named` stands in where the
    /// results kept none. `engine` matters only to promote a figure that its model had missed.
    pub fn open(
        results: &'a Path,
        slide: Option<&str>,
        named: Option<&Path>,
        engine: &'a Engine,
        seed: u64,
    ) -> Result<Self> {
        let file = match Explainer::first(results, slide, named)?.1 {
            Explainer::Library(file) => file,
            Explainer::Missing(reason) => bail!(reason),
        };
        let (mut folders, mut pool) = (Vec::new(), Pool::new(seed));
        for folder in ImageFolder::all(results, Job::Mitoses)?.into_iter().filter(ImageFolder::is_finished) {
            let findings = Findings::open(&folder)?;
            let RunSettings { threshold, floor, .. } = findings.record.settings;
            if file.suits(&findings.record.model, threshold, floor) {
                pool.add(&findings, None);
                folders.push(folder);
            }
        }
        let (candidates, origins) = pool.candidates()?;
        Ok(Self { results, engine, file, folders, pool, candidates, origins })
    }

    pub fn library(&self) -> &LibraryFile {
        &self.file
    }

    /// No cell explains itself.
    fn fidelity(&self, file: &LibraryFile) -> Result<Fidelity> {
        let is_itself =
            |candidate: usize, prototype: usize| file.cells()[prototype].origin.is_same_cell(&self.origins[candidate]);
        Fidelity::of(&file.library, &self.candidates, is_itself)
    }

    /// For each prototype, how many of the candidates' explanations list it.
    fn uses(&self, library: &Library) -> Result<Vec<usize>> {
        let explain = |((features, score), origin): ((&[f32], f32), &Origin)| {
            library.explain(features, score, |prototype| self.file.cells()[prototype].origin.is_same_cell(origin))
        };
        let all: Vec<_> = self.candidates.iter().zip(&self.origins).collect();
        let mut uses = vec![0; library.prototypes.len()];
        for explanation in all.into_par_iter().map(explain).collect::<Result<Vec<_>>>()? {
            explanation.contributions.iter().for_each(|one| uses[one.prototype] += 1);
        }
        Ok(uses)
    }

    /// For each prototype, what a reviewer decided on it in its own slide.
    fn decisions(&self) -> Result<Vec<Option<Label>>> {
        let mut decisions = vec![None; self.file.cells().len()];
        for folder in self.folders.iter().filter(|folder| folder.has_review()) {
            let specimen = Specimen::open(folder)?;
            let standing = specimen.standing(specimen.review()?)?;
            for (decision, Example { origin, .. }) in decisions.iter_mut().zip(self.file.cells()) {
                if origin.fingerprint == specimen.findings.record.fingerprint {
                    *decision = standing.cell_near(origin.at).and_then(|cell| cell.label).or(*decision);
                }
            }
        }
        Ok(decisions)
    }

    pub fn survey(&self) -> Result<Survey> {
        let (library, decisions) = (&self.file.library, self.decisions()?);
        // An explanation that must hold more than all of the weight lists every prototype that reaches.
        let (uses, reached) = (self.uses(library)?, self.uses(&Library { share: 2., ..library.clone() })?);
        let surveyed = |(index, (prototype, Example { origin, label, .. })): (usize, Entry)| {
            let supports = prototype.score >= library.transform.threshold;
            Surveyed {
                id: prototype.id.to_string(),
                score: prototype.score,
                decision: decisions[index],
                conflict: label.or(decisions[index]).is_some_and(|label| (label == Label::Mitosis) != supports),
                reach: reached[index] as f64 / self.candidates.len() as f64,
                uses: uses[index],
                origin,
                label,
                supports,
            }
        };
        Ok(Survey {
            library: self.file.id(),
            images: self.folders.len(),
            fidelity: self.fidelity(&self.file)?,
            prototypes: entries(&self.file).into_iter().enumerate().map(surveyed).collect(),
        })
    }

    /// The library after the edits. No prototype joins it but those promoted.
    pub fn refit(&self, edits: &Edits) -> Result<(LibraryFile, Comparison)> {
        let mut wanted = entries(&self.file);
        let position = |entries: &[Entry], id: &str| {
            let found = entries.iter().position(|(prototype, _)| prototype.id.to_string() == id);
            found.with_context(|| format!("the library has no prototype {id}"))
        };
        for (id, label) in &edits.relabel {
            let index = position(&wanted, id)?;
            wanted[index].1.label = *label;
        }
        for id in &edits.remove {
            wanted.remove(position(&wanted, id)?);
        }
        let kept = wanted.len();
        for (slide, at) in &edits.promote {
            let entry =
                self.promoted(slide, *at).with_context(|| format!("cannot promote {slide}@{},{}", at.x, at.y))?;
            match wanted.iter_mut().find(|(_, cell)| cell.origin.is_same_cell(&entry.1.origin)) {
                Some((_, cell)) => cell.label = entry.1.label,
                None => wanted.push(entry),
            }
        }
        // Labels take no part in a fit.
        let needs_fit = !edits.remove.is_empty() || wanted.len() > kept;
        let fitted =
            if needs_fit { self.fit(&wanted, &wanted[kept..])? } else { with_entries(&self.file, wanted.clone()) };

        let (idle, dropped): (Vec<_>, Vec<_>) =
            wanted.into_iter().filter(|(one, _)| !has(&fitted, &one.id)).partition(|(_, cell)| cell.label.is_some());
        let ids = |entries: &[Entry]| entries.iter().map(|(prototype, _)| prototype.id.to_string()).collect();
        let (before, after) = (self.fidelity(&self.file)?, self.fidelity(&fitted)?);
        let comparison = Comparison { before, after, dropped: ids(&dropped), idle: ids(&idle) };
        // Somebody's label is not thrown away, and a later fit may have a use for it.
        let weightless = idle.into_iter().map(|(prototype, cell)| (Prototype { coefficient: 0., ..prototype }, cell));
        Ok((with_entries(&fitted, entries(&fitted).into_iter().chain(weightless).collect()), comparison))
    }

    /// Fits with these prototypes at most. A promoted one that the fit passes over takes the place of the most alike
    /// of the unverified, since it is the better one to show.
    fn fit(&self, wanted: &[Entry], promoted: &[Entry]) -> Result<LibraryFile> {
        let (library, model) = (&self.file.library, self.model());
        let settings =
            RunSettings { threshold: library.transform.threshold, floor: library.floor, ..self.engine.settings() };
        let fit = |entries: &[Entry]| {
            self.pool.refit(&with_entries(&self.file, entries.into()), model, self.engine, settings)
        };
        let passed_over = |file: &LibraryFile| {
            promoted.iter().map(|entry| &entry.0).filter(|one| !has(file, &one.id)).collect::<Vec<_>>()
        };
        let (mut best, mut offered) = (fit(wanted)?, wanted.to_vec());
        let mut missing = passed_over(&best);
        for _ in 0..MOST_DISPLACED {
            let before = offered.len();
            for newcomer in missing {
                let likeness = |index: &usize| {
                    offered[*index].0.direction.iter().zip(&newcomer.direction).map(|(a, b)| a * b).sum::<f32>()
                };
                let unverified = (0..offered.len()).filter(|&index| offered[index].1.label.is_none());
                if let Some(nearest) = unverified.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
                    offered.remove(nearest);
                }
            }
            let Some(Ok(next)) = (offered.len() < before).then(|| fit(&offered)) else { break };
            missing = passed_over(&next);
            if missing.len() < passed_over(&best).len() {
                best = next;
            }
        }
        Ok(best)
    }

    fn model(&self) -> &str {
        self.file.examples.as_ref().map_or("", |examples| &examples.model)
    }

    fn promoted(&self, slide: &str, at: Point) -> Result<Entry> {
        let folder = ImageFolder::named(self.results, slide, Job::Mitoses)?;
        let (specimen, identity) = (Specimen::open(&folder)?, Identity::of(&folder)?);
        let (record, standing) = (&specimen.findings.record, specimen.standing(specimen.review()?)?);
        ensure!(record.model == self.model(), "its results are by another model than the library's");
        let cell =
            standing.cell_near(at).filter(|cell| cell.label.is_some()).context("nobody has reviewed a figure there")?;
        let slide = identity.locate(&folder).map(|path| identity.open(&path)).transpose()?;
        let picture = specimen.picture(cell.at, slide.as_ref())?.context("its slide has moved")?;
        let (score, features) = match specimen.figure_at(cell.at) {
            Some((_, figure)) => (figure.score, figure.features.clone()),
            None => {
                ensure!(
                    self.engine.model == record.model,
                    "it must be scored by the results' model: name that with --model"
                );
                self.engine.detector.judge_pictures(&[picture.decode()?], whyslide_review::PICTURE_PIXEL)?.remove(0)
            }
        };
        let Settings { threshold, floor, margin, .. } =
            Settings::new(self.file.library.transform.threshold, self.file.library.floor);
        ensure!(score >= floor, "the model scores it {score:.2}, and the library explains only scores from {floor:.2}");
        ensure!(
            (score - threshold).abs() > margin,
            "its score, {score:.2}, is too near the threshold to speak for either side"
        );

        let origin = Origin {
            image: record.image.clone(),
            fingerprint: record.fingerprint.clone(),
            at: cell.at,
            mpp: record.mpp,
        };
        let mut id = Id::Text(format!("{}@{},{}", origin.image, cell.at.x, cell.at.y));
        // Two images may share a name.
        if has(&self.file, &id) {
            id = Id::Text(format!("{id}/{}", origin.fingerprint.chars().take(8).collect::<String>()));
        }
        let mut alone = Candidates::default();
        alone.push(id.clone(), &features, score)?;
        let direction = alone.iter().flat_map(|(direction, _)| direction).copied().collect();
        let concentration = self.file.library.prototypes[0].concentration;
        Ok((
            Prototype { id, score, coefficient: 0., concentration, direction },
            Example { origin, label: cell.label, picture },
        ))
    }

    /// Makes `file` the folder's own library, and explains the results again. The one before stays in `libraries`.
    pub fn adopt(&self, file: LibraryFile, progress: &dyn Progress) -> Result<()> {
        let own = self.results.join(RUN_LIBRARY);
        self.file.keep_in(self.results)?;
        if own.exists() {
            LibraryFile::open(&own)?.keep_in(self.results)?;
        }
        file.save(&own)?;
        let explainer = Explainer::Library(file);
        progress.begin("Explaining", self.folders.len());
        for folder in &self.folders {
            publish(folder, &Findings::open(folder)?, &explainer)?;
            progress.advance(1);
        }
        merge(self.results).map(drop)
    }
}

//! Removing, relabelling and promoting prototypes.

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_prototypes::{Candidates, Id, Library, Prototype, Settings};
use whyslide_results::{Example, Examples, ImageFolder, LibraryFile, Origin, PICTURE_PIXEL, review::SlideReview};
use whyslide_slide::Point;

use super::{
    curation::{Comparison, Edits},
    curator::{Curator, LibraryEntry, entries},
};

/// How often a promoted figure may displace an unverified prototype that makes it needless.
const MOST_DISPLACED: usize = 3;

fn with_entries(file: &LibraryFile, entries: Vec<LibraryEntry>) -> Result<LibraryFile> {
    let (prototypes, cells) = entries.into_iter().unzip();
    let examples = file.examples.clone().map(|examples| Examples { cells, ..examples });
    LibraryFile::new(Library { prototypes, ..file.library.clone() }, examples)
}

fn has(file: &LibraryFile, id: &Id) -> bool {
    file.library.prototypes.iter().any(|prototype| prototype.id == *id)
}

impl Curator<'_> {
    /// The library after the edits. No prototype joins it but those promoted.
    pub fn refit(&self, edits: &Edits) -> Result<(LibraryFile, Comparison)> {
        let mut wanted = entries(&self.file);
        let position = |entries: &[LibraryEntry], id: &str| {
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
            if needs_fit { self.fit(&wanted, &wanted[kept..])? } else { with_entries(&self.file, wanted.clone())? };

        let (idle, dropped): (Vec<_>, Vec<_>) =
            wanted.into_iter().filter(|(one, _)| !has(&fitted, &one.id)).partition(|(_, cell)| cell.label.is_some());
        let ids = |entries: &[LibraryEntry]| entries.iter().map(|(prototype, _)| prototype.id.to_string()).collect();
        let (before, after) = (self.fidelity(&self.file)?, self.fidelity(&fitted)?);
        let comparison = Comparison { before, after, dropped: ids(&dropped), idle: ids(&idle) };
        // Somebody's label is not thrown away, and a later fit may have a use for it.
        let weightless = idle.into_iter().map(|(prototype, cell)| (Prototype { coefficient: 0., ..prototype }, cell));
        Ok((with_entries(&fitted, entries(&fitted).into_iter().chain(weightless).collect())?, comparison))
    }

    /// Fits with these prototypes at most. A promoted one that the fit passes over takes the place of the most alike
    /// of the unverified, since it is the better one to show.
    fn fit(&self, wanted: &[LibraryEntry], promoted: &[LibraryEntry]) -> Result<LibraryFile> {
        let fit =
            |entries: &[LibraryEntry]| self.pool.refit(&with_entries(&self.file, entries.into())?, &self.scoring, None);
        let passed_over = |file: &LibraryFile| {
            promoted.iter().map(|entry| &entry.0).filter(|one| !has(file, &one.id)).collect::<Vec<_>>()
        };
        let mut best = fit(wanted)?;
        let mut offered = wanted.to_vec();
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

    fn promoted(&self, slide: &str, at: Point) -> Result<LibraryEntry> {
        let review = SlideReview::open(&ImageFolder::named(self.summary.catalogue().results(), slide)?)?;
        let record = &review.findings.record;
        ensure!(record.model == self.scoring.model, "its results are by another model than the library's");
        let cell = review.state()?.cell_near(at).map(|cell| cell.figure).filter(|figure| figure.label.is_some());
        let cell = cell.context("nobody has reviewed a figure there")?;
        let picture = review.picture(cell.at, review.open_slide()?.as_ref())?.context("its slide has moved")?;
        let (score, features) = match review.figure_at(cell.at) {
            Some((_, figure)) => (figure.score, figure.features.clone()),
            None if self.counter.model() != record.model => {
                bail!(SettingError::new("it must be scored by the results' model: name that", [Setting::Model]))
            }
            None => self.counter.detector.classify_pictures(&[picture.decode()?], PICTURE_PIXEL)?.remove(0),
        };
        let Settings { threshold, floor, margin, .. } =
            Settings::new(self.file.library.transform.threshold, self.file.library.floor);
        ensure!(score >= floor, "the model scores it {score:.2}, and the library explains only scores from {floor:.2}");
        ensure!(
            (score - threshold).abs() > margin,
            "its score, {score:.2}, is too near the threshold to speak for either side"
        );

        let origin = Origin::new(&record.image, cell.at);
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
}

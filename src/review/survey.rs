//! What each prototype does for the results.

use anyhow::Result;
use rayon::prelude::*;
use whyslide_dataset::Label;
use whyslide_prototypes::Library;
use whyslide_results::{Example, Origin, review::SlideReview};

use super::{
    curation::{Survey, Surveyed},
    curator::{Curator, LibraryEntry, entries},
};

impl Curator<'_> {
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
            let review = SlideReview::open(folder)?;
            let state = review.state()?;
            for (decision, Example { origin, .. }) in decisions.iter_mut().zip(self.file.cells()) {
                if origin.fingerprint == review.findings.record.image.fingerprint {
                    *decision = state.cell_near(origin.at).and_then(|cell| cell.figure.label).or(*decision);
                }
            }
        }
        Ok(decisions)
    }

    pub fn survey(&self) -> Result<Survey> {
        let library = &self.file.library;
        let decisions = self.decisions()?;
        let uses = self.uses(library)?;
        // An explanation that must hold more than all of the weight lists every prototype that reaches.
        let reached = self.uses(&Library { share: 2., ..library.clone() })?;
        let surveyed = |(index, (prototype, Example { origin, label, .. })): (usize, LibraryEntry)| {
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
}

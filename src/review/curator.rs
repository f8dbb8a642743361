//! A person's changes to the library that explains a folder of results.

use std::path::Path;

use anyhow::{Context, Result, bail};
use whyslide_job::Progress;
use whyslide_prototypes::{Candidates, Fidelity, Prototype};
use whyslide_results::{Example, Explainer, Findings, ImageFolder, Job, LibraryFile, Origin, Scoring};

use crate::{
    mitosis::{Counter, Explaining, Pool},
    pipeline::SummaryWriter,
};

pub(super) type LibraryEntry = (Prototype, Example);

/// A library, with the results that it suits.
pub struct Curator<'a> {
    pub(super) summary: SummaryWriter,
    pub(super) counter: &'a Counter,
    pub(super) file: LibraryFile,
    pub(super) scoring: Scoring,
    pub(super) folders: Vec<ImageFolder>,
    /// A sample of those results' candidates, which the next two list.
    pub(super) pool: Pool,
    pub(super) candidates: Candidates,
    pub(super) origins: Vec<Origin>,
}

pub(super) fn entries(file: &LibraryFile) -> Vec<LibraryEntry> {
    file.library.prototypes.iter().cloned().zip(file.cells().iter().cloned()).collect()
}

/// The name and the library of the given slide, or else of the first slide that has a library.
pub fn first_explained(results: &Path, slide: Option<&str>) -> Result<(String, Explainer)> {
    let folders = match slide {
        Some(name) => vec![ImageFolder::named(results, name)?],
        None => ImageFolder::all(results)?,
    };
    let mut found = (String::new(), Explainer::Missing("There are no results of mitosis detection here.".into()));
    for folder in folders.iter().filter(|folder| folder.has_result(Job::Mitoses)) {
        found = (folder.name(), Explainer::of(folder)?);
        if found.1.library().is_some() {
            break;
        }
    }
    Ok(found)
}

impl<'a> Curator<'a> {
    /// For the library that explains `slide`, or else the first slide that has one. The counter's model matters only
    /// to promote a figure that it had missed.
    pub fn open(results: &Path, slide: Option<&str>, counter: &'a Counter, progress: &dyn Progress) -> Result<Self> {
        let summary = SummaryWriter::unchecked(results);
        Explaining::finish_curation(summary.catalogue(), progress)?;
        let file = match first_explained(results, slide)?.1 {
            Explainer::Library(file) => file,
            Explainer::Missing(reason) => bail!(reason),
        };
        let scoring = file.scoring().context("the library has no pictures")?;
        let mut folders = Vec::new();
        let mut pool = Pool::new(counter.seed);
        for entry in summary.catalogue().entries()? {
            if entry.mitoses.as_ref().is_some_and(|result| result.record.scoring() == scoring) {
                pool.add(&Findings::open(&entry.folder)?, None);
                folders.push(entry.folder.clone());
            }
        }
        let (candidates, origins) = pool.candidates()?;
        Ok(Self { summary, counter, file, scoring, folders, pool, candidates, origins })
    }

    pub fn library(&self) -> &LibraryFile {
        &self.file
    }

    /// No cell explains itself.
    pub(super) fn fidelity(&self, file: &LibraryFile) -> Result<Fidelity> {
        let is_itself =
            |candidate: usize, prototype: usize| file.cells()[prototype].origin.is_same_cell(&self.origins[candidate]);
        Fidelity::of(&file.library, &self.candidates, is_itself)
    }

    /// Makes `file` the folder's own library, and explains the results again. The one before stays in `libraries`.
    pub fn adopt(&self, file: &LibraryFile, progress: &dyn Progress) -> Result<()> {
        let failures = Explaining::adopt(file, self.summary.catalogue(), progress)?;
        self.summary.publish()?;
        failures.into_iter().next().map_or(Ok(()), |(folder, error)| Err(error.context(folder.name())))
    }
}

//! A person's changes to the library that explains a folder of results.

mod refit;
mod survey;

use std::path::Path;

use anyhow::{Result, bail};
use whyslide_prototypes::{Candidates, Fidelity, Prototype};
use whyslide_review::{
    Example, Explainer, Findings, ImageFolder, Job, LibraryFile, Origin, RUN_LIBRARY, RunSettings, merge, publish,
};

use super::{Engine, pool::Pool};
use crate::Progress;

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

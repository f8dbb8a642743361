//! Fits and scores prototype libraries on images.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use whyslide_dataset::MarkedImage;
use whyslide_job::{Progress, Setting, SettingError};
use whyslide_predictions::scoring::Matching;
use whyslide_prototypes::{Candidates, Fidelity, Id, Method};
use whyslide_results::{Findings, ImageInfo, LibraryFile, Origin, file_name};
use whyslide_slide::Slide;
use whyslide_store::file_fingerprint;

use super::{counter::Counter, pool::Pool};
use crate::{input::Input, pipeline::map_in_groups};

impl Counter {
    /// The findings in all of an image's tissue. Errors name the file.
    fn find_in_file(&self, path: &Path, slide: &Slide) -> Result<Findings> {
        let (width, height) = slide.size();
        let fingerprint = file_fingerprint(path)?;
        let image = ImageInfo { name: file_name(path), fingerprint, painted: false, width, height, mpp: slide.scale() };
        self.find(image, slide, None, &|_| ()).with_context(|| path.display().to_string())
    }

    /// The findings in a marked image, each matched to its marked mitoses.
    pub(super) fn matched(&self, image: &MarkedImage, slide: &Slide) -> Result<(Findings, Matching)> {
        let findings = self.find_in_file(&image.path, slide)?;
        let found: Vec<_> = findings.figures.iter().map(|figure| (figure.at, figure.score)).collect();
        let marks: Vec<_> = image.mitoses().collect();
        let matching = Matching::new(&found, &marks, slide.scale(), findings.record.tissue_mm2);
        Ok((findings, matching))
    }
}

/// Images to take candidates from.
pub(super) enum Images<'a> {
    Marked(Vec<&'a MarkedImage>),
    Unmarked(Vec<Input>),
}

impl Images<'_> {
    /// Every candidate, and where it lies.
    pub fn candidates(&self, counter: &Counter, progress: &dyn Progress) -> Result<(Candidates, Vec<Origin>)> {
        let mut candidates = Candidates::default();
        let mut origins = Vec::new();
        self.scan(counter, progress, |findings, _| {
            for figure in &findings.figures {
                origins.push(Origin::new(&findings.record.image, figure.at));
                candidates.push(Id::Number(0), &figure.features, figure.score)?;
            }
            Ok(())
        })?;
        Ok((candidates, origins))
    }

    pub fn fit_library(
        &self,
        method: Method,
        counter: &Counter,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<LibraryFile> {
        let mut pool = Pool::new(seed);
        pool.method = method;
        self.scan(counter, progress, |findings, marks| {
            pool.add(findings, marks);
            Ok(())
        })?;
        pool.fit(&counter.scoring())
    }

    /// How well the library explains every candidate. No cell explains itself.
    pub fn fidelity(&self, file: &LibraryFile, counter: &Counter, progress: &dyn Progress) -> Result<Fidelity> {
        let examples =
            file.examples.as_ref().context("the library was fitted to bare features, so score it on an .npz")?;
        if examples.model != counter.model() {
            bail!(SettingError::new("the library belongs to another model: name that one", [Setting::Model]));
        }
        let (candidates, origins) = self.candidates(counter, progress)?;
        Fidelity::of(&file.library, &candidates, |candidate, prototype| {
            examples.cells[prototype].origin.is_same_cell(&origins[candidate])
        })
    }

    fn scan(
        &self,
        counter: &Counter,
        progress: &dyn Progress,
        mut visit: impl FnMut(&Findings, Option<(&MarkedImage, &Matching)>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Marked(images) => {
                progress.begin("Finding candidates", images.len());
                let found = map_in_groups(images, |image| &image.path, |image| counter.matched(image, &image.open()?));
                for (image, found) in images.iter().zip(found) {
                    let (findings, matching) = found?;
                    visit(&findings, Some((image, &matching)))?;
                    progress.advance(1);
                }
            }
            Self::Unmarked(inputs) => {
                progress.begin("Finding candidates", inputs.len());
                let find = |Input { path, scale, .. }: &Input| {
                    counter.find_in_file(path, &Slide::open(path, *scale).with_context(|| path.display().to_string())?)
                };
                for findings in map_in_groups(inputs, |input| &input.path, find) {
                    visit(&findings?, None)?;
                    progress.advance(1);
                }
            }
        }
        Ok(())
    }
}

/// A library that can explain images.
pub(super) fn open_with_pictures(path: &Path) -> Result<LibraryFile> {
    let file = LibraryFile::open(path)?;
    let advice = "has no pictures to show, since it was fitted to bare features; fit one to images";
    ensure!(file.examples.is_some(), "{} {advice}", path.display());
    Ok(file)
}

/// What a report says in place of explanations.
pub(super) fn too_few(cause: &anyhow::Error) -> String {
    format!(
        "There are too few candidates to fit a library of examples: {cause}. Detect in more images into the same \
         folder, or make a library with `whyslide prototypes fit` and explain these results by that."
    )
}

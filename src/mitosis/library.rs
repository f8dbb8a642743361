//! Fits and scores prototype libraries, and picks the one that explains a run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use whyslide_dataset::MarkedImage;
use whyslide_predictions::scoring::Matching;
use whyslide_prototypes::{Candidates, Fidelity, Id, Method};
use whyslide_review::{Explainer, Findings, LibraryFile, Origin, RunSettings};
use whyslide_slide::{GivenScale, Slide};

use super::{Engine, pool::Pool};
use crate::{Progress, batch::few_at_a_time};

/// Images to take candidates from.
pub enum Source<'a> {
    Labelled(Vec<&'a MarkedImage>),
    Unlabelled(Vec<PathBuf>, GivenScale),
}

impl Source<'_> {
    /// Every candidate, and where it lies.
    pub fn candidates(&self, engine: &Engine, progress: &dyn Progress) -> Result<(Candidates, Vec<Origin>)> {
        let (mut candidates, mut origins) = (Candidates::default(), Vec::new());
        self.scan(engine, progress, |findings, _| {
            origins.extend(findings.figures.iter().map(|figure| Origin::of(&findings.record, figure)));
            findings
                .figures
                .iter()
                .try_for_each(|figure| candidates.push(Id::Number(0), &figure.features, figure.score))
        })?;
        Ok((candidates, origins))
    }

    fn scan(
        &self,
        engine: &Engine,
        progress: &dyn Progress,
        mut visit: impl FnMut(&Findings, Option<&Matching>) -> Result<()>,
    ) -> Result<()> {
        let mut visit = |findings: &Findings, matching: Option<&Matching>| {
            visit(findings, matching).inspect(|()| progress.advance(1))
        };
        match self {
            Self::Labelled(images) => {
                progress.begin("Finding candidates", images.len());
                let mut found =
                    few_at_a_time(images, |image| &image.path, |image| engine.matched(image, &image.open()?));
                found.try_for_each(|found| found.and_then(|(findings, matching)| visit(&findings, Some(&matching))))
            }
            Self::Unlabelled(paths, scale) => {
                progress.begin("Finding candidates", paths.len());
                let find = |path: &PathBuf| {
                    let found =
                        Slide::open(path, *scale).and_then(|slide| engine.findings(path, &slide, None, &|_| ()));
                    found.with_context(|| path.display().to_string())
                };
                few_at_a_time(paths, |path| path, find).try_for_each(|findings| visit(&findings?, None))
            }
        }
    }
}

pub fn fit_library(source: &Source, engine: &Engine, seed: u64, progress: &dyn Progress) -> Result<LibraryFile> {
    fit_library_by(Method::default(), source, engine, seed, progress)
}

pub fn fit_library_by(
    method: Method,
    source: &Source,
    engine: &Engine,
    seed: u64,
    progress: &dyn Progress,
) -> Result<LibraryFile> {
    let mut pool = Pool::new(seed);
    pool.method = method;
    source.scan(engine, progress, |findings, matching| {
        pool.add(findings, matching);
        Ok(())
    })?;
    pool.fit(&engine.model, engine.settings())
}

/// How well the library explains every candidate of the source. No cell explains itself.
pub fn fidelity_on(source: &Source, file: &LibraryFile, engine: &Engine, progress: &dyn Progress) -> Result<Fidelity> {
    let examples = file.examples.as_ref().context("the library was fitted to bare features, so score it on an .npz")?;
    ensure!(examples.model == engine.model, "the library belongs to another model: name that one with --model");
    let (candidates, origins) = source.candidates(engine, progress)?;
    Fidelity::of(&file.library, &candidates, |candidate, prototype| {
        examples.cells[prototype].origin.is_same_cell(&origins[candidate])
    })
}

/// A library that the user named, or that an earlier run left.
pub(crate) struct Offered {
    pub path: PathBuf,
    pub file: LibraryFile,
}

impl Offered {
    pub fn open(path: &Path) -> Result<Self> {
        let file = LibraryFile::open(path)?;
        let advice = "has no pictures to show, since it was fitted to bare features; fit one to images";
        ensure!(file.examples.is_some(), "{} {advice}", path.display());
        Ok(Self { path: path.into(), file })
    }
}

/// The offered library, refitted if need be, or else one fitted to the pool.
pub(crate) fn explainer_for(
    pool: &Pool,
    offered: Option<&Offered>,
    (model, settings): (&str, RunSettings),
    engine: &Engine,
    progress: &dyn Progress,
) -> Result<Explainer> {
    let Some(Offered { path, file }) = offered else {
        return Ok(pool
            .fit(model, settings)
            .map_or_else(|cause| Explainer::Missing(too_few(&cause)), Explainer::Library));
    };
    if file.suits(model, settings.threshold, settings.floor) {
        return Ok(Explainer::Library(file.clone()));
    }
    progress.note(&format!(
        "{} was made for another model or threshold: refitting from its examples (the file stays as it is)",
        path.display()
    ));
    let refitted =
        pool.refit(file, model, engine, settings).with_context(|| format!("cannot refit {}", path.display()))?;
    Ok(Explainer::Library(refitted))
}

fn too_few(cause: &anyhow::Error) -> String {
    format!(
        "There are too few candidates to fit a library of examples: {cause}. Detect in more images at once, or make \
         a library with `whyslide prototypes fit IMAGES -o FILE` and apply it with `whyslide mitosis explain DIR \
         --prototypes FILE`."
    )
}

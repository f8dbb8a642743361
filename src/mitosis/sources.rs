//! Fitting, scoring and ablating libraries, on whatever a user names: datasets, images, or features in an `.npz`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use whyslide_dataset::{MarkOptions, MarkedImage, Split, is_marked_dataset, select_split};
use whyslide_job::{Progress, Setting, SettingError};
use whyslide_mitosis::paper;
use whyslide_prototypes::{Ablated, Configuration, Fidelity, Settings, ablate, fit, read_npz};
use whyslide_results::LibraryFile;

use super::{
    counter::{Counter, CounterOptions},
    library::Images,
};
use crate::{
    datasets::read_marked,
    input::Input,
    vectors::{Fitting, Preset},
};

/// Where candidates come from.
pub struct CandidateSources<'a> {
    /// Datasets, images or folders of them, or an `.npz` with `features`, `scores` and optionally `ids`.
    pub paths: &'a [PathBuf],
    /// How to read datasets, and the images' scale.
    pub marks: &'a MarkOptions,
    /// The model that finds the candidates in images; by default the starter.
    pub model: Option<&'a Path>,
}

fn is_npz(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

impl CandidateSources<'_> {
    /// Fits to a dataset's `split`, by default to all but its test images.
    pub fn fit(&self, fitting: Fitting, split: Option<Split>, progress: &dyn Progress) -> Result<LibraryFile> {
        if let Some(path) = self.npz() {
            let fitted = fit(&read_npz(path)?, &fitting.settings()).with_context(|| path.display().to_string())?;
            return LibraryFile::new(fitted.library, None);
        }
        let marked = self.marked_images(progress)?;
        let images = if marked.is_empty() { self.unmarked()? } else { Images::Marked(to_fit(&marked, split)?) };
        images.fit_library(fitting.method(), &self.counter_for(fitting)?, fitting.seed, progress)
    }

    /// How faithful and compact the library's explanations are on a dataset's `split`, by default `test`.
    pub fn fidelity(&self, file: &LibraryFile, split: Option<Split>, progress: &dyn Progress) -> Result<Fidelity> {
        if let Some(path) = self.npz() {
            let fidelity = Fidelity::of(&file.library, &read_npz(path)?, |_, _| false);
            return fidelity.with_context(|| path.display().to_string());
        }
        let marked = self.marked_images(progress)?;
        let images = if marked.is_empty() { self.unmarked()? } else { Images::Marked(select_split(&marked, split)?.0) };
        let mut model = self.options(None).load_model()?;
        model.settings.threshold = file.library.transform.threshold;
        model.settings.floor = file.library.floor;
        images.fidelity(file, &Counter::of(&model), progress)
    }

    /// The prototype paper's Table 2: each configuration is fitted `seeds` times, and scored on the test split or on
    /// a second `.npz`.
    pub fn ablate(&self, fitting: Fitting, seeds: u64, progress: &dyn Progress) -> Result<Vec<Ablated>> {
        let fitting = Fitting { preset: Preset::Paper, ..fitting };
        let (fitted, scored, settings) = match self.paths {
            [fitted, scored] if is_npz(fitted) => (read_npz(fitted)?, read_npz(scored)?, fitting.settings()),
            _ => {
                let marked = self.marked_images(progress)?;
                ensure!(
                    !marked.is_empty(),
                    "name a dataset with a test split, or an .npz to fit to and one to score on"
                );
                let test = select_split(&marked, Some(Split::Test))?.0;
                let counter = self.counter_for(fitting)?;
                let candidates = |images| Images::Marked(images).candidates(&counter, progress).map(|found| found.0);
                let settings = fitting.method().settings(counter.settings().threshold, counter.settings().floor);
                (candidates(to_fit(&marked, None)?)?, candidates(test)?, Settings { seed: fitting.seed, ..settings })
            }
        };
        progress.note(&format!(
            "{} candidates to fit to and {} to score on; threshold {}, floor {}",
            fitted.len(),
            scored.len(),
            settings.threshold,
            settings.floor
        ));
        progress.begin("Fitting", Configuration::all().len() * seeds as usize);
        ablate(&fitted, &scored, &settings, seeds, &|| progress.advance(1))
    }

    fn npz(&self) -> Option<&Path> {
        if let [only] = self.paths { is_npz(only).then_some(only) } else { None }
    }

    /// Empty if the sources are no datasets.
    fn marked_images(&self, progress: &dyn Progress) -> Result<Vec<MarkedImage>> {
        let are_datasets = self.paths.iter().any(|path| is_marked_dataset(path));
        if are_datasets { read_marked(self.paths, self.marks, progress) } else { Ok(Vec::new()) }
    }

    fn unmarked(&self) -> Result<Images<'static>> {
        Input::search(self.paths, self.marks.scale).map(Images::Unmarked)
    }

    fn options(&self, threshold: Option<f32>) -> CounterOptions {
        CounterOptions { model: self.model.map(Into::into), threshold, ..CounterOptions::default() }
    }

    fn counter_for(&self, fitting: Fitting) -> Result<Counter> {
        let mut model = self.options(fitting.threshold).load_model()?;
        if fitting.preset == Preset::Paper {
            model.settings.floor = paper::floor_under(model.settings.threshold).unwrap_or(model.settings.floor);
            model.keep_papers_boxes();
        }
        model.settings.floor = fitting.floor.unwrap_or(model.settings.floor);
        Ok(Counter::of(&model))
    }
}

fn to_fit(images: &[MarkedImage], split: Option<Split>) -> Result<Vec<&MarkedImage>> {
    if split.is_some() {
        return Ok(select_split(images, split)?.0);
    }
    let chosen: Vec<_> = images.iter().filter(|image| image.split != Some(Split::Test)).collect();
    if chosen.is_empty() {
        bail!(SettingError::new(
            "the dataset has test images only; to fit to those, name that split",
            [Setting::Split]
        ));
    }
    Ok(chosen)
}

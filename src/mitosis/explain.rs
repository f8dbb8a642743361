//! Explaining earlier results again, without their images.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Progress, Setting, SettingError};
use whyslide_results::{Findings, ImageFolder, Job, MitosisResult};

use super::{
    counter::Counter,
    explaining::{Amend, Explaining},
    library::open_with_pictures,
};
use crate::pipeline::{Outcome, SummaryWriter};

/// Which figures are to get a fade map, beyond those that have one.
#[derive(Clone, Debug)]
pub enum Fades {
    /// By their numbers in the report, in every image.
    Numbered(Vec<usize>),
    All,
}

/// What [`Counter::explain`] is to change.
#[derive(Clone, Copy, Default)]
pub struct ExplainOptions<'a> {
    /// By default the results keep a library that was supplied or curated.
    pub library: Option<&'a Path>,
    /// Fit a new library to all results, in place of the folder's.
    pub refit: bool,
    pub fades: Option<&'a Fades>,
}

impl Counter {
    /// Explains every finished result in the folder. The model matters only for fade maps, and to refit another
    /// model's library.
    pub fn explain(
        &self,
        results: &Path,
        options: ExplainOptions,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<MitosisResult>>> {
        let summary = SummaryWriter::open(results)?;
        let mut folders = ImageFolder::all(results)?;
        folders.iter().try_for_each(ImageFolder::recover)?;
        folders.retain(|folder| folder.has_result(Job::Mitoses));
        ensure!(!folders.is_empty(), "{} holds no finished results of mitosis detection", results.display());

        let named = options.library.map(open_with_pictures).transpose()?;
        let add_fades = options.fades.map(|fades| move |findings: &mut Findings| self.add_fades(findings, fades));
        let amend = add_fades.as_ref().map(|add_fades| add_fades as Amend);
        let explaining = Explaining { counter: Some(self), named, refit: options.refit, amend };
        let mut failures = explaining.run(summary.catalogue(), &folders.iter().cloned().collect(), progress)?;
        for warning in summary.publish()?.warnings {
            progress.note(&format!("warning: {warning}"));
        }

        let outcomes = folders.into_iter().map(|folder| {
            let entry = summary.catalogue().entry(&folder);
            let result = entry.mitoses.clone().with_context(|| entry.failure.clone().unwrap_or_default());
            let result = failures.remove(&folder).map_or(result, Err);
            Outcome { input: folder.name(), folder, result, was_finished: false }
        });
        Ok(outcomes.collect())
    }

    fn add_fades(&self, findings: &mut Findings, fades: &Fades) -> Result<()> {
        if findings.record.model != self.model() {
            bail!(SettingError::new("fade maps need the model that made these results: name it", [Setting::Model]));
        }
        let mut indices = findings.carded();
        if let Fades::Numbered(numbers) = fades {
            indices.retain(|index| numbers.contains(&(index + 1)));
        }
        self.add_fade_maps(findings, &indices)
    }
}

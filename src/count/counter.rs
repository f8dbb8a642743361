//! A mitosis model, ready to count.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use whyslide_slide::{GivenScale, image_files};

use super::{Count, PIXELS};
use crate::{
    Image, Limit, Outcome, Progress,
    batch::file_name,
    in_shares,
    mitosis::{self, Done, Engine, HOTSPOT_MM2, Inputs, Model, Run, library_beside, run::find, starter_model},
};

/// The settings of a [`Counter`]. The default is the starter model, as it is.
#[derive(Clone, Debug, Default)]
pub struct CounterOptions {
    /// A model's file.
    pub model: Option<PathBuf>,
    /// The library that explains the figures; by default the one beside the model, else one fitted to the results.
    pub prototypes: Option<PathBuf>,
    /// The score from which a figure is called.
    pub threshold: Option<f32>,
    /// Of the hotspot window; by default [`HOTSPOT_MM2`].
    pub area_mm2: Option<f64>,
    /// For fitting a library.
    pub seed: u64,
}

/// Counts mitoses. Clones share the model.
#[derive(Clone)]
pub struct Counter {
    pub(crate) model: Arc<Model>,
    pub(crate) engine: Arc<Engine>,
    pub(crate) library: Option<PathBuf>,
    pub(crate) seed: u64,
}

impl Counter {
    /// Loads the model.
    pub fn new(options: CounterOptions) -> Result<Self> {
        let mut model = options.model.as_deref().map_or_else(starter_model, Model::open)?;
        if let Some(threshold) = options.threshold {
            ensure!(0. < threshold && threshold < 1., "the threshold must be between 0 and 1");
            model.settings.set_threshold(threshold);
        }
        let area_mm2 = options.area_mm2.unwrap_or(HOTSPOT_MM2);
        ensure!(area_mm2 > 0. && area_mm2.is_finite(), "the hotspot's area must be above 0");
        let beside = options.model.as_deref().map(library_beside).filter(|path| path.exists());
        let library = options.prototypes.or(beside).map(std::path::absolute).transpose()?;
        let engine = Arc::new(Engine { area_mm2, ..Engine::new(&model) });
        Ok(Self { model: model.into(), engine, library, seed: options.seed })
    }

    /// The detector, its hash and its settings.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Detects in the image's tissue, or in that part of it which is within the `limit`.
    pub fn count(&self, image: &Image, limit: Option<&Limit>, progress: &dyn Progress) -> Result<Count> {
        // Findings identify their image by a file. One in memory gets its own only when the count is saved.
        let stand_in;
        let path = match image.path() {
            Some(path) => path,
            None => {
                stand_in = tempfile::NamedTempFile::new()?;
                stand_in.path()
            }
        };
        let name = image.path().map_or(PIXELS.into(), file_name);
        let find = || find(path, &image.scaled()?, &self.engine, limit, &[], &in_shares(progress, "Detecting", 1));
        let mut findings = find().with_context(|| name.clone())?;
        findings.record.image = name;
        Ok(Count { findings, image: image.clone(), counter: self.clone() })
    }

    /// `mitosis detect`: writes a report on each image, or each in a folder, and a table of all. A bad image fails
    /// alone, and one that is done is not done again.
    pub fn count_files(
        &self,
        inputs: &[PathBuf],
        scale: GivenScale,
        limit: Option<&Limit>,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<Done>>> {
        let inputs = Inputs { images: &image_files(inputs, &|_| false)?, scale, limit };
        mitosis::detect(inputs, &self.engine, &self.run(results, progress))
    }

    pub(crate) fn run<'a>(&'a self, results: &'a Path, progress: &'a dyn Progress) -> Run<'a> {
        Run { results, library: self.library.as_deref(), refit: false, seed: self.seed, progress }
    }
}

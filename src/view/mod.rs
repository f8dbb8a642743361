//! The viewer, with the models that it runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::ThreadPool;
use whyslide_predictions::FadeMap;
use whyslide_review::{Comparison, Edits, ImageFolder, Job, PICTURE_PIXEL, Patch, Record, RegionRecord, Survey};
use whyslide_slide::{GivenScale, Picture, Scale, Slide, image_files};
use whyslide_viewer::IsStopped;
pub use whyslide_viewer::{Options, Server, user_name};

use crate::{
    Progress,
    mitosis::{Curator, Engine, Run, detect_each},
    regions::Mapper,
    stop, until_stopped,
};

/// Where the results of a folder of slides go, inside it.
const RESULTS_OF_SLIDES: &str = "whyslide-results";
/// A patch scored again has the same score but for rounding.
const SAME_SCORE: f32 = 1e-3;

/// The folder of results for `path`, which is such a folder, a folder of slides, or one slide.
pub fn results_for(path: &Path) -> Result<PathBuf> {
    if path.is_file() {
        return Ok(path.with_file_name(RESULTS_OF_SLIDES));
    }
    if !ImageFolder::all(path, Job::Mitoses)?.is_empty() {
        return Ok(path.into());
    }
    ensure!(
        !path.join("input.json").exists(),
        "{} holds one image's results: name the folder above it",
        path.display()
    );
    let results = path.join(RESULTS_OF_SLIDES);
    let advice = "holds neither results nor images";
    ensure!(results.exists() || image_files(&[path.into()], &|_| false)? != [path], "{} {advice}", path.display());
    Ok(results)
}

struct Stoppable<'a> {
    progress: &'a dyn Progress,
    is_stopped: IsStopped<'a>,
}

impl Progress for Stoppable<'_> {
    fn begin(&self, stage: &str, steps: usize) {
        self.progress.begin(stage, steps);
    }

    fn advance(&self, steps: usize) {
        if (self.is_stopped)() {
            stop();
        }
        self.progress.advance(steps);
    }
}

pub struct Models {
    pub engine: Engine,
    /// What the page calls the engine's model.
    pub name: String,
    pub mapper: Option<Mapper>,
    pub options: Options,
    pub seed: u64,
    /// Apart from the threads that cut tiles, so that the page stays quick during a detection.
    pub threads: ThreadPool,
}

impl Models {
    fn curator(&self, slide: &str) -> Result<Curator<'_>> {
        Curator::open(&self.options.results, Some(slide), self.options.library.as_deref(), &self.engine, self.seed)
    }
}

impl whyslide_viewer::Models for Models {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn would_repeat(&self, record: &Record) -> bool {
        let is_plain = record.region.is_none() && !record.painted;
        is_plain && record.model == self.engine.model && record.settings == self.engine.settings()
    }

    fn admit(&self, scale: Scale) -> Result<()> {
        self.engine.detector.settings.admit(scale)
    }

    fn detect(&self, images: &[(PathBuf, GivenScale)], progress: &dyn Progress, is_stopped: IsStopped) -> Result<()> {
        let Options { results, library, .. } = &self.options;
        let detect = |images: &[(PathBuf, GivenScale)], progress: &dyn Progress| {
            let run = Run { results, library: library.as_deref(), refit: false, seed: self.seed, progress };
            self.threads.install(|| detect_each(images, &self.engine, &run)).map(drop)
        };
        match until_stopped(|| detect(images, &Stoppable { progress, is_stopped })) {
            // The images that were finished are not detected again, but still need their explanations.
            Err(_) if is_stopped() => {
                let mut finished = images.to_vec();
                finished.retain(|(path, _)| {
                    ImageFolder::find(results, path, Job::Mitoses).is_some_and(|own| own.is_finished())
                });
                detect(&finished, progress)
            }
            done => done,
        }
    }

    fn fade_map(&self, model: &str, picture: &Picture) -> Result<FadeMap> {
        ensure!(
            self.engine.model == model,
            "it needs the model that made these results: start the viewer with --model"
        );
        self.engine.detector.fade_map(&picture.decode()?, PICTURE_PIXEL)
    }

    fn shape(&self, record: &RegionRecord, slide: &Slide, patch: &Patch) -> Result<Vec<f32>> {
        ensure!(record.method != "clusters", "the cluster baseline fades nothing, so it has none");
        let mapper = self.mapper.as_ref().filter(|mapper| mapper.hash == record.model).context(
            "the results did not keep this one: start the viewer with --region-model and the model that made them",
        )?;
        let (view, side) = (mapper.view(slide)?, record.settings.sweep.patch as u32);
        // An image with a verdict was judged whole. In a larger one, the patch is tried alone.
        let (part, index) = if record.verdict.is_some() {
            (view, patch.index)
        } else {
            let pixels = |length: f64, mpp: f64| (length * mpp / view.pixel.0).round() as u32;
            let corner = (pixels(patch.at.x, slide.scale().x), pixels(patch.at.y, slide.scale().y));
            let corner =
                (corner.0.min(view.width.saturating_sub(side)), corner.1.min(view.height.saturating_sub(side)));
            (slide.part(view, corner, (side, side)), 0)
        };
        let mut map = mapper.map_bag(&slide.read(part)?);
        let is_same = map.scores.get(index).is_some_and(|score| (score - patch.score).abs() <= SAME_SCORE);
        map.shapes
            .remove(&index)
            .filter(|_| is_same)
            .context("its score depends on its surroundings, and it was not kept")
    }

    fn survey(&self, slide: &str) -> Result<Survey> {
        self.curator(slide)?.survey()
    }

    fn curate(&self, slide: &str, library: &str, edits: &Edits, apply: bool) -> Result<Comparison> {
        self.threads.install(|| {
            let curator = self.curator(slide)?;
            ensure!(curator.library().id() == library, "the library has changed since this page was loaded: reload it");
            let (file, comparison) = curator.refit(edits)?;
            if apply {
                curator.adopt(file, &())?;
            }
            Ok(comparison)
        })
    }
}

//! `detect` and `explain`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use whyslide_review::{Explainer, Findings, ImageFolder, Job, LibraryFile, RUN_LIBRARY, Record, merge, publish};
use whyslide_slide::{GivenScale, Slide};
use whyslide_store::file_stamp;

use super::{
    Engine,
    library::{Offered, explainer_for},
    pool::Pool,
};
use crate::{
    Limit, Outcome, Progress,
    batch::{Advance, Task, run_each},
};

/// Figures, the least certain, that get a fade map unasked.
const FADE_MAPS: usize = 3;
const NOT_YET: &str = "A library is fitted once every image is done. \
    If the run was stopped, `whyslide mitosis explain DIR` does that now.";

pub struct Run<'a> {
    pub results: &'a Path,
    /// Without one, the library in `results` is used, or else one is fitted and left there.
    pub library: Option<&'a Path>,
    /// Fit anew even if `results` has a library.
    pub refit: bool,
    pub seed: u64,
    pub progress: &'a dyn Progress,
}

pub struct Done {
    pub record: Record,
    pub mitoses: usize,
}

impl Done {
    fn new(findings: Findings) -> Self {
        Self { mitoses: findings.accepted().len(), record: findings.record }
    }
}

impl Run<'_> {
    fn offered(&self) -> Result<Option<Offered>> {
        let own = self.results.join(RUN_LIBRARY);
        self.library.or((own.exists() && !self.refit).then_some(&own)).map(Offered::open).transpose()
    }

    /// Explains results that share a model and settings, and writes the reports that this changes, or
    /// else `all` of them.
    fn explain_all(
        &self,
        outcomes: &mut [&mut Outcome<Done>],
        offered: Option<&Offered>,
        engine: &Engine,
        all: bool,
    ) -> Result<()> {
        let done = || outcomes.iter().filter_map(|outcome| Some((&outcome.folder, outcome.result.as_ref().ok()?)));
        let Some((_, Done { record, .. })) = done().next() else { return Ok(()) };
        let mut pool = Pool::new(self.seed);
        if !offered
            .is_some_and(|offered| offered.file.suits(&record.model, record.settings.threshold, record.settings.floor))
        {
            done().try_for_each(|(folder, _)| Findings::open(folder).map(|findings| pool.add(&findings, None)))?;
        }
        let explainer = explainer_for(&pool, offered, (&record.model, record.settings), engine, self.progress)?;
        match &explainer {
            Explainer::Missing(reason) => self.progress.note(reason),
            Explainer::Library(file) if offered.is_none() => {
                let path = self.results.join(RUN_LIBRARY);
                LibraryFile::FORMAT.check_destination(&path)?;
                file.save(&path)?;
                self.progress.note(&format!(
                    "Fitted a library of {} unverified examples from this run: {}",
                    file.cells().len(),
                    path.display()
                ));
            }
            Explainer::Library(_) => {}
        }
        self.progress.begin("Explaining", outcomes.len());
        for outcome in outcomes {
            if outcome.result.is_ok()
                && (all || !explainer.has_explained(&outcome.folder))
                && let Err(error) =
                    Findings::open(&outcome.folder).and_then(|findings| publish(&outcome.folder, &findings, &explainer))
            {
                outcome.result = Err(error);
            }
            self.progress.advance(1);
        }
        Ok(())
    }
}

/// What to detect in.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub images: &'a [PathBuf],
    pub scale: GivenScale,
    pub limit: Option<&'a Limit>,
}

/// An image's scale, and where to count in it.
pub(crate) type Setup<'a> = (GivenScale, Option<&'a Limit>);

pub(crate) struct Detection<'a> {
    /// All of the run, which a folder of regions must tell apart.
    pub images: &'a [PathBuf],
    pub setup_of: &'a (dyn Fn(&Path) -> Setup<'a> + Sync),
    pub engine: &'a Engine,
    /// A library that needs no fitting.
    pub ready: Option<Explainer>,
}

/// `images` are the others of the same run.
pub(crate) fn find(
    path: &Path,
    slide: &Slide,
    engine: &Engine,
    limit: Option<&Limit>,
    images: &[PathBuf],
    advance: Advance,
) -> Result<Findings> {
    let Some(limit) = limit else { return engine.findings(path, slide, None, advance) };
    let file = limit.file_for(path, images)?;
    engine.findings(path, slide, Some((&file, limit.region(&file, slide)?)), advance)
}

/// Writes one image's results, with the fade maps that come unasked.
pub(crate) fn write(
    findings: &mut Findings,
    engine: &Engine,
    ready: Option<&Explainer>,
    folder: &ImageFolder,
) -> Result<()> {
    let (mut by_doubt, threshold) = (findings.carded(), findings.record.settings.threshold);
    by_doubt.sort_by_key(|&index| (findings.figures[index].score - threshold).abs().to_bits());
    engine.add_fade_maps(findings, by_doubt.into_iter().take(FADE_MAPS))?;
    findings.save(folder)?;
    publish(folder, findings, ready.unwrap_or(&Explainer::Missing(NOT_YET.into())))
}

impl Task for Detection<'_> {
    type Done = Done;
    const JOB: Job = Job::Mitoses;

    fn settings(&self, image: &Path) -> Result<String> {
        let (engine, (scale, limit)) = (self.engine, (self.setup_of)(image));
        let polygons = limit.map(|limit| file_stamp(&limit.file_for(image, self.images)?)).transpose()?;
        let classes = limit.map(|limit| &limit.classes);
        Ok(format!("{:?}", (&engine.model, engine.settings(), engine.painted, scale, polygons, classes)))
    }

    fn run(&self, image: &Path, folder: &ImageFolder, advance: Advance) -> Result<Done> {
        let (scale, limit) = (self.setup_of)(image);
        let mut findings = find(image, &Slide::open(image, scale)?, self.engine, limit, self.images, advance)?;
        write(&mut findings, self.engine, self.ready.as_ref(), folder).map(|()| Done::new(findings))
    }

    fn recall(&self, folder: &ImageFolder) -> Result<Done> {
        Findings::open(folder).map(Done::new)
    }
}

/// Finds and explains the mitoses in each image file.
pub fn detect(inputs: Inputs, engine: &Engine, run: &Run) -> Result<Vec<Outcome<Done>>> {
    detect_at(inputs, &|_| inputs.scale, engine, run)
}

/// [`detect`], for images that each have a scale of their own.
pub fn detect_each(images: &[(PathBuf, GivenScale)], engine: &Engine, run: &Run) -> Result<Vec<Outcome<Done>>> {
    let paths: Vec<PathBuf> = images.iter().map(|(path, _)| path.clone()).collect();
    let scales: HashMap<&Path, GivenScale> = images.iter().map(|(path, scale)| (&**path, *scale)).collect();
    detect_at(Inputs { images: &paths, scale: GivenScale::default(), limit: None }, &|path| scales[path], engine, run)
}

fn detect_at(
    inputs: Inputs,
    scale_of: &(dyn Fn(&Path) -> GivenScale + Sync),
    engine: &Engine,
    run: &Run,
) -> Result<Vec<Outcome<Done>>> {
    let (offered, settings) = (run.offered()?, engine.settings());
    let ready =
        offered.as_ref().filter(|offered| offered.file.suits(&engine.model, settings.threshold, settings.floor));
    let ready = ready.map(|offered| Explainer::Library(offered.file.clone()));
    let mut outcomes = run_each(
        &Detection { images: inputs.images, setup_of: &|image| (scale_of(image), inputs.limit), engine, ready },
        inputs.images,
        run.results,
        run.progress,
    )?;
    let explained = run.explain_all(&mut outcomes.iter_mut().collect::<Vec<_>>(), offered.as_ref(), engine, false);
    merge(run.results)?;
    explained.map(|()| outcomes)
}

/// Which figures are to get a fade map, beyond those that have one.
#[derive(Clone, Debug)]
pub enum Fades {
    /// By their numbers in the report, in every image.
    Numbered(Vec<usize>),
    All,
}

/// Explains finished results again, without their images. `engine` matters only for fade maps, and to refit
/// another model's library.
pub fn explain(engine: &Engine, fades: Option<&Fades>, run: &Run) -> Result<Vec<Outcome<Done>>> {
    let folders: Vec<_> =
        ImageFolder::all(run.results, Job::Mitoses)?.into_iter().filter(ImageFolder::is_finished).collect();
    let open = |folder: &ImageFolder| {
        let mut findings = Findings::open(folder)?;
        if let Some(fades) = fades {
            ensure!(
                findings.record.model == engine.model,
                "fade maps need the model that made these results: name it with --model"
            );
            let wanted = |index: &usize| !matches!(fades, Fades::Numbered(numbers) if !numbers.contains(&(index + 1)));
            let chosen: Vec<usize> = findings.carded().into_iter().filter(wanted).collect();
            engine.add_fade_maps(&mut findings, chosen)?;
            findings.save(folder)?;
        }
        run.progress.advance(1);
        Ok(Done::new(findings))
    };
    run.progress.begin("Reading results", folders.len());
    let mut outcomes: Vec<_> = folders
        .into_iter()
        .map(|folder| Outcome { input: folder.name(), result: open(&folder), folder, was_finished: false })
        .collect();
    ensure!(!outcomes.is_empty(), "{} holds no finished results of `mitosis detect`", run.results.display());

    let kind = |outcome: &Outcome<Done>| {
        let Record { model, settings, .. } = &outcome.result.as_ref().ok()?.record;
        Some((model.clone(), settings.threshold.to_bits(), settings.floor.to_bits()))
    };
    let mut sorted: Vec<_> = outcomes.iter_mut().collect();
    sorted.sort_by_key(|outcome| kind(outcome));
    let offered = run.offered()?;
    for group in sorted.chunk_by_mut(|a, b| kind(a) == kind(b)) {
        if let Err(error) = run.explain_all(group, offered.as_ref(), engine, true) {
            group.iter_mut().for_each(|outcome| outcome.result = Err(anyhow::anyhow!("{error:#}")));
        }
    }
    merge(run.results)?;
    Ok(outcomes)
}

//! What the requests share, and the work that they start in the background.

use std::{
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use rayon::ThreadPool;
use whyslide_job::{Stopped, catch_panic, locked, until_stopped};
use whyslide_regions::{Mapper, Model};
use whyslide_results::{Catalogue, LibraryFile};

use super::{detection::Detection, exporter::Exporter, opened::OpenedSlides, options::Options, waiting::WaitingList};
use crate::{Counter, Input, mitosis::finish, pipeline::SummaryWriter};

pub(super) struct App {
    pub options: Options,
    pub counter: Counter,
    pub mapper: Option<Mapper>,
    /// Apart from the threads that cut tiles, so that the page stays quick during a detection.
    pub threads: ThreadPool,
    summary: Arc<SummaryWriter>,
    pub waiting: WaitingList,
    pub slides: OpenedSlides,
    pub detection: Detection,
    pub exporter: Exporter,
    /// Held by detection and curation, which both rewrite explanations.
    pub rewriting: Mutex<()>,
    /// Held while a network explains something, so that stepping quickly cannot start dozens of passes at once.
    pub explaining: Mutex<()>,
}

impl App {
    /// Opens the models and the library, since a wrong file is better told at the start than in the page.
    pub fn new(options: Options, threads: ThreadPool) -> Result<Self> {
        let counter = Counter::new(options.counting.clone())?;
        counter.library.as_deref().map(LibraryFile::open).transpose()?;
        let summary = Arc::new(SummaryWriter::unchecked(&options.results));
        Ok(Self {
            counter,
            mapper: options.region_model.as_deref().map(Model::open).transpose()?.as_ref().map(Mapper::new),
            threads,
            waiting: WaitingList::default(),
            slides: OpenedSlides::new(&options.results),
            detection: Detection::default(),
            exporter: Exporter::start(summary.clone()),
            summary,
            rewriting: Mutex::default(),
            explaining: Mutex::default(),
            options,
        })
    }

    pub fn catalogue(&self) -> &Catalogue {
        self.summary.catalogue()
    }

    /// Runs the pipeline in the background, once for each counter.
    pub fn detect(self: &Arc<Self>, runs: Vec<(Counter, Vec<Input>)>) -> Result<()> {
        self.detection.start(runs.iter().flat_map(|(_, inputs)| inputs))?;
        let app = self.clone();
        thread::spawn(move || {
            let _rewriting = locked(&app.rewriting);
            let run_all = || {
                runs.iter().try_for_each(|(counter, inputs)| {
                    counter.count_inputs(inputs, &app.options.results, &app.detection).map(drop)
                })
            };
            let outcome = app.threads.install(|| {
                catch_panic(|| match until_stopped(run_all) {
                    // The slides that were finished still need their explanations.
                    Err(error) if error.is::<Stopped>() => finish(&app.summary, &()).map(drop),
                    outcome => outcome,
                })
            });
            app.detection.end(outcome);
        });
        Ok(())
    }
}

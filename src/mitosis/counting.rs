//! Counting mitoses, as the pipeline's task.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use whyslide_job::{Advance, Progress};
use whyslide_report::write_mitoses;
use whyslide_results::{
    Catalogue, Draft, Entry, Findings, ImageFolder, Job, MitosisResult,
    names::{CANDIDATES, EARLIER_LIBRARY},
};
use whyslide_slide::{GivenScale, Slide};

use super::{
    counter::Counter,
    explaining::{Explaining, library_id},
};
use crate::{
    input::{Input, RegionOfInterest},
    pipeline::{self, Failures, Outcome, Task, Work},
    region_files::Outlines,
};

/// How many figures, the least certain, get a fade map unasked.
const FADE_MAPS: usize = 3;

pub(crate) struct Counting<'a> {
    counter: &'a Counter,
    /// `None` in a separate job, which leaves the explanations to a later step.
    explaining: Option<Explaining<'a>>,
    /// What was already found in memory, and only needs saving.
    found: Option<&'a Findings>,
}

impl<'a> Counting<'a> {
    /// Fails at once if the counter's library cannot be used.
    pub fn new(counter: &'a Counter) -> Result<Self> {
        Ok(Self { counter, explaining: Some(Explaining::new(counter)?), found: None })
    }

    pub fn without_explanations(counter: &'a Counter) -> Self {
        Self { counter, explaining: None, found: None }
    }

    pub fn saving(counter: &'a Counter, findings: &'a Findings) -> Result<Self> {
        ensure!(
            findings.record.scoring() == counter.scoring(),
            "the model's file has changed since this count was made"
        );
        Ok(Self { found: Some(findings), ..Self::new(counter)? })
    }

    fn findings(&self, work: &Work, folder: &ImageFolder, advance: Advance) -> Result<Findings> {
        let mut findings = match self.found {
            Some(found) => {
                ensure!(
                    found.record.image.fingerprint == work.fingerprint,
                    "the file has changed since it was counted"
                );
                found.clone()
            }
            None if work.is_renamed
                && let Ok(mut earlier) = Findings::open(folder) =>
            {
                earlier.record.region = work.outlines.as_ref().map(Outlines::name);
                earlier
            }
            None => {
                let slide = Slide::open(&work.input.path, work.input.scale)?;
                let image = work.image(slide.size(), slide.scale());
                return self.counter.find(image, &slide, work.outlines.as_ref(), advance);
            }
        };
        let known = &findings.record.image;
        findings.record.image = work.image((known.width, known.height), known.mpp);
        advance(1.);
        Ok(findings)
    }
}

impl Task for Counting<'_> {
    type Done = MitosisResult;
    const JOB: Job = Job::Mitoses;
    const STAGE: &'static str = "Detecting";

    fn settings(&self) -> Value {
        let settings = self.counter.settings();
        // A count from memory may have had a region that no file holds.
        let region = self.found.and_then(|found| found.region.as_deref());
        let precision = self.found.map_or(self.counter.detector.precision(), |found| found.record.precision);
        json!({
            "model": self.counter.model(),
            "precision": precision.name(),
            "threshold": settings.threshold,
            "floor": settings.floor,
            "area_mm2": settings.area_mm2,
            "region": region,
        })
    }

    fn write(&self, work: &Work, earlier: &Entry, draft: &Draft, advance: Advance) -> Result<()> {
        let mut findings = self.findings(work, draft.folder(), advance)?;
        let threshold = findings.record.settings.threshold;
        let mut least_certain = findings.carded();
        least_certain.sort_by_key(|&index| (findings.figures[index].score - threshold).abs().to_bits());
        least_certain.truncate(FADE_MAPS);
        self.counter.add_fade_maps(&mut findings, &least_certain)?;

        let ready = self.explaining.as_ref().map(|explaining| explaining.ready_for(earlier)).transpose()?.flatten();
        if let (None, Some(id)) = (&ready, library_id(earlier)) {
            draft.write(EARLIER_LIBRARY, id)?;
        }
        draft.write(CANDIDATES, findings.encode()?)?;
        write_mitoses(draft, &findings, ready.as_ref())
    }

    fn result_in(entry: &Entry) -> Option<MitosisResult> {
        entry.mitoses.clone()
    }

    fn explain(
        &self,
        catalogue: &Catalogue,
        folders: &HashSet<ImageFolder>,
        progress: &dyn Progress,
    ) -> Result<Failures> {
        self.explaining.as_ref().map_or(Ok(Failures::new()), |explaining| explaining.run(catalogue, folders, progress))
    }
}

impl Counter {
    /// Writes a report on each input, and a table of all. A bad input fails alone, and one that is done is not done
    /// again.
    pub fn count_inputs(
        &self,
        inputs: &[Input],
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<MitosisResult>>> {
        pipeline::run(&Counting::new(self)?, inputs, results, progress)
    }

    /// Whether a stopped run meant to count this image in a region, or with other settings than these.
    #[cfg(feature = "cli")]
    pub(crate) fn differs_from_awaited_run(&self, folder: &ImageFolder) -> bool {
        let own = pipeline::settings_stamp(&Counting::without_explanations(self), false);
        folder.state(Job::Mitoses).is_ok_and(|state| state.awaited.is_some_and(|awaited| awaited != own))
    }

    /// [`Counter::count_inputs`] for files and folders of them that share a scale and a region.
    pub fn count_files(
        &self,
        paths: &[PathBuf],
        scale: GivenScale,
        region: Option<&RegionOfInterest>,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<MitosisResult>>> {
        let inputs = Input::search(paths, scale)?.into_iter().map(|input| Input { region: region.cloned(), ..input });
        self.count_inputs(&inputs.collect::<Vec<_>>(), results, progress)
    }
}

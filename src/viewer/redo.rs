//! Detecting again in slides that have a result, as it was asked for then.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_results::{Entry, ImageFolder, Job, RunSettings};
use whyslide_slide::{GivenScale, Slide};

use super::app::App;
use crate::{Counter, CounterOptions, Input, RegionOfInterest};

impl App {
    /// Why a count should be made again.
    pub fn staleness(&self, entry: &Entry) -> Option<&'static str> {
        let record = &entry.mitoses.as_ref()?.record;
        let has_other_precision =
            record.model == self.counter.model() && record.precision != self.counter.detector.precision();
        entry.stale.or(has_other_precision.then_some("it was counted in another precision than this computer uses"))
    }

    /// Starts the detection. With `mpp`, that corrects the slides' scale.
    pub fn redo(self: &Arc<Self>, names: &[String], mpp: Option<f64>) -> Result<()> {
        let mut runs: Vec<(Counter, Vec<Input>)> = Vec::new();
        for name in names {
            let (settings, input) = self.request_of(&ImageFolder::named(&self.options.results, name)?, mpp)?;
            match runs.iter_mut().find(|(counter, _)| counter.settings() == settings) {
                Some((_, inputs)) => inputs.push(input),
                None => runs.push((self.counter_with(settings)?, vec![input])),
            }
        }
        self.detect(runs)
    }

    fn counter_with(&self, settings: RunSettings) -> Result<Counter> {
        if settings == self.counter.settings() {
            return Ok(self.counter.clone());
        }
        let RunSettings { threshold, area_mm2, .. } = settings;
        Counter::new(CounterOptions {
            threshold: Some(threshold),
            area_mm2: Some(area_mm2),
            ..self.options.counting.clone()
        })
    }

    fn request_of(&self, folder: &ImageFolder, mpp: Option<f64>) -> Result<(RunSettings, Input)> {
        let entry = self.catalogue().entry(folder);
        let record = &entry.mitoses.as_ref().context("it has no count to make again")?.record;
        if record.model != self.counter.model() {
            bail!(SettingError::new(
                "these results are another model's: restart the viewer, and name that model",
                [Setting::Model]
            ));
        }
        let request = folder.state(Job::Mitoses)?.request;
        // 0.3.0 recorded the target of a link, whose name must not replace the link's.
        ensure!(
            request.is_some() || entry.name == record.image.name,
            "these results do not say where {} is: run `whyslide mitosis detect` again",
            record.image.name
        );
        let region = request.as_ref().and_then(|request| {
            let file = folder.file(&request.region.as_ref()?.0);
            // Given by its folder, a map is used only if it is of the image as that is now.
            let map_folder = file.parent().filter(|parent| ImageFolder::at(parent).is_some());
            let is_map = file.ends_with(Job::Regions.file("geojson"));
            let path = map_folder.filter(|_| is_map).unwrap_or(&file).into();
            Some(RegionOfInterest { path, classes: request.classes() })
        });
        ensure!(
            region.is_some() == record.region.is_some(),
            "these results do not say where their region's file is: run `whyslide mitosis detect` again"
        );

        let path = match folder.locate(&record.image) {
            Some(path) => folder.point_to(&path).map(|()| path)?,
            None => Some(entry.input.clone()).filter(|path| path.is_file()).context("the slide cannot be found")?,
        };
        let earlier =
            request.map_or(GivenScale { mpp: Some(record.image.mpp.mpp()), overrides: false }, |own| own.scale());
        let scale =
            GivenScale { mpp: mpp.or(earlier.mpp), overrides: earlier.overrides || self.options.scale.overrides };
        // A scale that cannot work is refused here, while its dialog is still open.
        self.counter.detector.settings.admit(Slide::open(&path, scale)?.scale())?;
        Ok((record.settings, Input { path, scale, region, painted: record.image.painted }))
    }
}

//! Many slides, each with a scale and a region of its own, counted together or by one job each.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use whyslide_dataset::{Sample, read_sheet};
use whyslide_review::{ImageFolder, Job, check_results_folder, merge};
use whyslide_slide::{GivenScale, Scale};
use whyslide_store::fingerprint;

use crate::{
    Counter, Limit, Outcome, Progress,
    batch::run_each,
    mitosis::{self, Done, run::Detection},
};

/// Slides whose results go into one folder, with one table and one library of examples.
///
/// ```
/// use whyslide::{Cohort, Counter, dataset::paint, slide};
///
/// let folder = tempfile::tempdir()?;
/// std::fs::write(folder.path().join("a.png"), slide::encode_png(&paint(300, 300, 0).pixels)?)?;
/// std::fs::write(folder.path().join("samples.csv"), "slide,mpp\na.png,0.25\nlost.svs,\n")?;
///
/// let cohort = Cohort::from_sheet(&folder.path().join("samples.csv"), Default::default(), &[])?;
/// let outcomes = cohort.detect(&Counter::new(Default::default())?, &folder.path().join("results"), &())?;
/// assert!(outcomes[0].result.is_ok() && outcomes[1].result.is_err());
/// # anyhow::Ok(())
/// ```
pub struct Cohort {
    slides: Vec<PathBuf>,
    settings: HashMap<PathBuf, (GivenScale, Option<Limit>)>,
}

/// One slide of a [`Cohort`].
pub struct Member<'a> {
    /// Names the slide by its path alone, in letters that are safe anywhere.
    pub key: String,
    /// The slide's file.
    pub slide: &'a Path,
}

impl Cohort {
    /// The slides of a sample sheet. `given` is for rows without a scale, and `classes` choose among polygons.
    pub fn from_sheet(sheet: &Path, given: GivenScale, classes: &[String]) -> Result<Self> {
        let samples = read_sheet(sheet)?;
        let slides = samples.iter().map(|sample| sample.slide.clone()).collect();
        let settle = |Sample { slide, mpp, region }| {
            let settled = given.reconcile(mpp.map(Scale::square), "the sheet");
            let mpp = settled.with_context(|| slide.display().to_string())?.map(Scale::mpp);
            Ok((slide, (GivenScale { mpp, ..given }, region.map(|path| Limit { path, classes: classes.into() }))))
        };
        Ok(Self { slides, settings: samples.into_iter().map(settle).collect::<Result<_>>()? })
    }

    /// In the order given.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.slides.iter().map(|slide| Member { key: short_hash(slide.as_os_str().as_encoded_bytes()), slide })
    }

    /// What the sheet and the caller say of a member's scale.
    pub fn scale_of(&self, member: &Member) -> GivenScale {
        self.settings[member.slide].0
    }

    /// Changes with a member's row, its slide and its region. It goes by the files' sizes and times, and reads neither.
    pub fn stamp_of(&self, member: &Member) -> String {
        let (scale, limit) = &self.settings[member.slide];
        let region = limit.as_ref().map(|limit| limit.file_for(member.slide, &self.slides).ok());
        let state = |file: &Path| file.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        let states = (state(member.slide), region.iter().flatten().next().and_then(|file| state(file)));
        short_hash(format!("{:?}", (scale, &region, states)).as_bytes())
    }

    /// Gives each slide its folder before any job starts, so that the names do not depend on which ends first, and
    /// the table lists a slide whose job never does.
    pub fn prepare(&self, results: &Path) -> Result<()> {
        check_results_folder(results)?;
        let mut owners = HashMap::new();
        for (slide, folder) in self.slides.iter().zip(ImageFolder::claim_each(results, &self.slides, Job::Mitoses)?) {
            if let Some(other) = owners.insert(folder.name(), slide) {
                bail!("{} and {} are the same file", other.display(), slide.display());
            }
        }
        Ok(())
    }

    /// One slide's job. It reads and writes that slide's folder alone, and leaves the explanations and the table to
    /// [`mitosis::explain`]. It fails only if the outcome, good or bad, could not be put on record.
    pub fn detect_one(
        &self,
        key: &str,
        counter: &Counter,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Outcome<Done>> {
        let member =
            self.members().find(|member| member.key == key).with_context(|| format!("no slide has the key {key}"))?;
        let outcome = self.count(&[member.slide.into()], counter, results, progress)?.remove(0);
        if let Err(error) = &outcome.result {
            outcome.folder.fail(error)?;
        }
        Ok(outcome)
    }

    fn count(
        &self,
        slides: &[PathBuf],
        counter: &Counter,
        results: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<Outcome<Done>>> {
        let setup_of = &|slide: &Path| (self.settings[slide].0, self.settings[slide].1.as_ref());
        run_each(
            &Detection { images: &self.slides, setup_of, engine: counter.engine(), ready: None },
            slides,
            results,
            progress,
        )
    }

    /// Every slide's job, then the explanations, from one library for all results in the folder, and the table.
    pub fn detect(&self, counter: &Counter, results: &Path, progress: &dyn Progress) -> Result<Vec<Outcome<Done>>> {
        let (engine, run) = (counter.engine(), &counter.run(results, progress));
        self.prepare(results)?;
        let mut outcomes = self.count(&self.slides, counter, results, progress)?;
        merge(results)?;
        if outcomes.iter().any(|outcome| outcome.result.is_ok()) {
            let explained = mitosis::explain(engine, None, run)?.into_iter();
            let mut errors: HashMap<_, _> =
                explained.filter_map(|outcome| Some((outcome.folder.name(), outcome.result.err()?))).collect();
            for outcome in &mut outcomes {
                if let Some(error) = errors.remove(&outcome.folder.name()) {
                    outcome.result = Err(error);
                }
            }
        }
        Ok(outcomes)
    }
}

fn short_hash(bytes: &[u8]) -> String {
    fingerprint([bytes])[..16].into()
}

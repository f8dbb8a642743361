//! All that the summary needs of one input's folder.

use std::path::PathBuf;

use anyhow::{Result, bail};
use whyslide_predictions::count_atypical;
use whyslide_store::{file_fingerprint, is_sampled, modification_stamp};

use crate::{
    folder::{ImageFolder, Job, JobState},
    mitoses::MitosesFile,
    record::Record,
    regions::RegionRecord,
    review::{ReviewedFile, SlideReview},
};

/// A mitosis count, without its figures.
#[derive(Clone, Debug)]
pub struct MitosisResult {
    pub record: Record,
    /// How many candidates are called.
    pub mitoses: usize,
    pub candidates: usize,
    /// How many calls count as atypical, where the model can tell.
    pub atypical: Option<usize>,
    /// The id of the library that explains them.
    pub library: Option<String>,
}

impl MitosisResult {
    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let MitosesFile { record, library, figures, .. } = MitosesFile::open(folder)?;
        let mitoses = figures.iter().filter(|figure| figure.called).count();
        let atypical = count_atypical(figures.iter().map(|figure| figure.atypical), mitoses);
        Ok(Self { record, mitoses, atypical, candidates: figures.len(), library })
    }
}

pub struct Entry {
    pub folder: ImageFolder,
    /// The image's full path when it was last seen, and the last part of that.
    pub input: PathBuf,
    pub name: String,
    pub mitoses: Option<MitosisResult>,
    /// A run writes the page once it has a library to explain the figures with.
    pub has_report: bool,
    pub regions: Option<RegionRecord>,
    /// `None` until somebody has changed something.
    pub review: Option<ReviewedFile>,
    /// Whether the `reviewed.*` files are behind the decisions.
    pub needs_exports: bool,
    /// Why a job has no result, or why its files cannot be read.
    pub failure: Option<String>,
    /// What the last attempt met, where a result stands all the same.
    pub failed_attempt: Option<String>,
    /// What has changed since the count was made.
    pub stale: Option<&'static str>,
    /// Whether the image's file has changed since it was mapped.
    pub has_stale_map: bool,
    /// Whether a run has announced that it will count this image.
    pub is_awaited: bool,
    pub is_input_gone: bool,
    /// Whether its files are part old and part new.
    pub is_being_replaced: bool,
    /// The files outside the results on which `stale` depends.
    pub(super) watched: Vec<PathBuf>,
}

impl Entry {
    pub fn read(folder: &ImageFolder) -> Self {
        let claimed = folder.input();
        let input = claimed.as_ref().cloned().unwrap_or_default();
        let mut entry = Self {
            folder: folder.clone(),
            name: folder.input_name().unwrap_or_default(),
            watched: vec![input.clone()],
            is_input_gone: !input.exists(),
            input,
            mitoses: None,
            has_report: folder.report(Job::Mitoses).exists(),
            regions: None,
            review: None,
            needs_exports: false,
            failure: None,
            failed_attempt: None,
            stale: None,
            has_stale_map: false,
            is_awaited: false,
            is_being_replaced: folder.is_being_replaced(),
        };
        if !entry.is_being_replaced {
            let outcomes = [claimed.map(drop), entry.add(Job::Mitoses), entry.add(Job::Regions), entry.add_review()];
            entry.failure = outcomes.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
        }
        entry
    }

    fn add(&mut self, job: Job) -> Result<()> {
        let state = self.folder.state(job)?;
        self.is_awaited |= job == Job::Mitoses && state.awaited.is_some();
        if state.stamp.is_none() {
            match state.failure {
                Some(reason) if self.mitoses.is_some() => {
                    self.failed_attempt.get_or_insert(format!("its regions could not be mapped: {reason}"));
                }
                Some(reason) => bail!(reason),
                None => {}
            }
            return Ok(());
        }
        match job {
            Job::Mitoses => {
                let result = MitosisResult::open(&self.folder)?;
                self.stale = self.change_since(&state, &result.record.image.fingerprint);
                self.mitoses = Some(result);
            }
            Job::Regions => {
                let record = RegionRecord::open(&self.folder)?;
                self.has_stale_map = self.change_since(&state, &record.image.fingerprint).is_some();
                self.regions = Some(record);
            }
        }
        if let Some(reason) = state.failure {
            self.failed_attempt
                .get_or_insert(format!("this is the earlier result, since the last attempt failed: {reason}"));
        }
        Ok(())
    }

    /// A file that is missing has not changed: its share may only be unmounted.
    fn change_since(&mut self, state: &JobState, image: &str) -> Option<&'static str> {
        let differs = |path: &PathBuf, known: &str| file_fingerprint(path).is_ok_and(|found| found != known);
        let request = state.request.as_ref();
        let is_untouched = request.is_some_and(|request| request.modified == modification_stamp(&self.input));
        // A large file's fingerprint only samples it, so there a new time of change is enough.
        if !is_untouched && (request.is_some() && is_sampled(&self.input) || differs(&self.input, image)) {
            return Some("the image's file has changed since this count was made");
        }
        let (path, outlines) = request?.region.as_ref()?;
        let path = self.folder.file(path);
        self.watched.push(path.clone());
        differs(&path, outlines).then_some("the region has changed since this count was made")
    }

    fn add_review(&mut self) -> Result<()> {
        let Some(stamp) = ReviewedFile::stamp_for(&self.folder)? else { return Ok(()) };
        let file = match ReviewedFile::open_if_current(&self.folder, &stamp) {
            Some(file) => file,
            None => {
                self.needs_exports = true;
                let slide = SlideReview::open(&self.folder)?;
                slide.reviewed_file(&slide.state()?, stamp)?
            }
        };
        self.review = file.counts.changed.is_some().then_some(file);
        Ok(())
    }

    /// The name and the fingerprint of the image that a job's result was made from.
    pub fn image_of(&self, job: Job) -> Option<(&str, &str)> {
        match job {
            Job::Mitoses => self
                .mitoses
                .as_ref()
                .map(|result| &result.record.image)
                .map(|image| (&*image.name, &*image.fingerprint)),
            Job::Regions => self.regions.as_ref().map(|record| (&*record.image.name, &*record.image.fingerprint)),
        }
    }

    /// The fingerprint of the image that its mitoses were counted in, or else of the one that was mapped.
    pub fn fingerprint(&self) -> Option<&str> {
        Job::ALL.into_iter().find_map(|job| self.image_of(job)).map(|(_, fingerprint)| fingerprint)
    }
}

//! All that the summary needs of one input's folder.

use std::path::PathBuf;

use anyhow::Result;
use whyslide_store::{file_fingerprint, modification_stamp};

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
    /// The id of the library that explains them.
    pub library: Option<String>,
}

impl MitosisResult {
    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let MitosesFile { record, library, figures, .. } = MitosesFile::open(folder)?;
        let mitoses = figures.iter().filter(|figure| figure.called).count();
        Ok(Self { record, mitoses, candidates: figures.len(), library })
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
    /// What the last attempt met, where an earlier result stands.
    pub failed_attempt: Option<String>,
    /// What has changed since a result was made.
    pub stale: Option<&'static str>,
    /// Whether its files are part old and part new.
    pub is_being_replaced: bool,
    /// The files outside the results on which `stale` depends.
    pub(super) watched: Vec<PathBuf>,
}

impl Entry {
    pub fn read(folder: &ImageFolder) -> Self {
        let input = folder.input().unwrap_or_default();
        let mut entry = Self {
            folder: folder.clone(),
            name: folder.input_name().unwrap_or_default(),
            watched: vec![input.clone()],
            input,
            mitoses: None,
            has_report: folder.report(Job::Mitoses).exists(),
            regions: None,
            review: None,
            needs_exports: false,
            failure: None,
            failed_attempt: None,
            stale: None,
            is_being_replaced: folder.is_being_replaced(),
        };
        if !entry.is_being_replaced {
            let outcomes = [entry.add(Job::Mitoses), entry.add(Job::Regions), entry.add_review()];
            entry.failure = outcomes.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
        }
        entry
    }

    fn add(&mut self, job: Job) -> Result<()> {
        let state = self.folder.state(job)?;
        if state.stamp.is_none() {
            return state.failure.map_or(Ok(()), |reason| Err(anyhow::anyhow!(reason)));
        }
        let fingerprint = match job {
            Job::Mitoses => &self.mitoses.insert(MitosisResult::open(&self.folder)?).record.image.fingerprint,
            Job::Regions => &self.regions.insert(RegionRecord::open(&self.folder)?).image.fingerprint,
        };
        let fingerprint = fingerprint.clone();
        self.stale = self.stale.or(self.change_since(&state, &fingerprint));
        self.failed_attempt = self.failed_attempt.take().or(state.failure);
        Ok(())
    }

    /// A file that is missing has not changed: its share may only be unmounted.
    fn change_since(&mut self, state: &JobState, image: &str) -> Option<&'static str> {
        let differs = |path: &PathBuf, known: &str| file_fingerprint(path).is_ok_and(|found| found != known);
        let request = state.request.as_ref();
        let is_untouched = request.is_some_and(|request| request.modified == modification_stamp(&self.input));
        if !is_untouched && differs(&self.input, image) {
            return Some("the image's file has changed since this result was made");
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

//! One input's folder of results.

mod claim;

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use whyslide_store::{entries, fingerprint, write_whole};

/// The library that a run fits for itself, in the results folder.
pub const RUN_LIBRARY: &str = "prototypes.safetensors";
pub(crate) const INDEX: &str = "index.html";
pub(crate) const SUMMARY: &str = "summary.csv";
/// Of `mitoses.json` and `regions.json`.
pub(crate) const FORMAT: u32 = 1;
pub(crate) const STOPPED: &str = "the run was stopped, or is still going";
pub(crate) const HEATMAP: &str = "heatmap.png";
pub(crate) const REVIEW: &str = "review.json";
const CLAIM: &str = "input.json";
const REPORT: &str = "report.html";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Mitoses,
    Regions,
}

impl Job {
    fn file(self, extension: &str) -> String {
        format!("{}.{extension}", if self == Self::Mitoses { "mitoses" } else { "regions" })
    }
}

/// Of a path that may have been written on another system.
pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// How a job stands. It is written before any of the job's files change, and again after the last.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// With the reason.
    Unfinished(String),
    /// With a hash of all that the results depend on.
    Finished(String),
}

/// The folder, as one job sees it.
#[derive(Clone, Debug)]
pub struct ImageFolder {
    path: PathBuf,
    job: Job,
}

impl ImageFolder {
    /// The input's folder of this name. No name leads out of `results`.
    pub fn named(results: &Path, name: &str, job: Job) -> Result<Self> {
        let is_plain = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        let folder = Self { path: results.join(name), job };
        ensure!(is_plain && folder.file(CLAIM).exists(), "{} has no results named {name}", results.display());
        Ok(folder)
    }

    /// Every input's folder, by name.
    pub fn all(results: &Path, job: Job) -> Result<Vec<Self>> {
        Ok(entries(results)?
            .into_iter()
            .filter(|path| path.join(CLAIM).exists())
            .map(|path| Self { path, job })
            .collect())
    }

    pub fn for_job(&self, job: Job) -> Self {
        Self { path: self.path.clone(), job }
    }

    pub fn results_folder(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Changes whenever the results do, and reads none of them.
    pub fn revision(&self) -> String {
        let files = [Job::Mitoses, Job::Regions].map(|job| ["state", "json"].map(|kind| job.file(kind)));
        self.revision_of(files.as_flattened().iter().map(String::as_str).chain([CLAIM]))
    }

    /// The same for the results and their review together.
    pub fn review_revision(&self) -> String {
        self.revision() + &self.revision_of([REVIEW].into_iter())
    }

    fn revision_of<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        let facts = names.map(|name| self.file(name).metadata().ok().map(|file| (file.len(), file.modified().ok())));
        fingerprint([format!("{:?}", facts.collect::<Vec<_>>()).as_bytes()])[..12].into()
    }

    fn state(&self) -> Result<Option<State>> {
        let path = self.own_file("state");
        path.exists().then(|| read_json(&path)).transpose()
    }

    pub fn has_review(&self) -> bool {
        self.file(REVIEW).exists()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state(), Ok(Some(State::Finished(_))))
    }

    /// Whether the job finished under this stamp, and its files are all still there.
    pub fn is_current(&self, stamp: &str) -> bool {
        let heatmap = (self.job == Job::Regions).then(|| self.file(HEATMAP));
        matches!(self.state(), Ok(Some(State::Finished(known))) if known == stamp)
            && ["csv", "json", "geojson"]
                .map(|kind| self.own_file(kind))
                .into_iter()
                .chain([self.report()])
                .chain(heatmap)
                .all(|file| file.exists())
    }

    /// The job's JSON file: `None` if the job was never run here, an error if it failed.
    pub fn results<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.state()? {
            None => Ok(None),
            Some(State::Unfinished(reason)) => bail!(reason),
            Some(State::Finished(_)) => read_versioned(&self.own_file("json"), FORMAT).map(Some),
        }
    }

    fn set(&self, state: &State) -> Result<()> {
        write_whole(&self.own_file("state"), serde_json::to_vec_pretty(state)?)
    }

    pub fn begin(&self) -> Result<()> {
        self.set(&State::Unfinished(STOPPED.into()))
    }

    /// The files of an earlier run stay where they are, but no longer count.
    pub fn fail(&self, error: &anyhow::Error) -> Result<()> {
        self.set(&State::Unfinished(format!("{error:#}")))
    }

    pub fn finish(&self, stamp: String) -> Result<()> {
        self.set(&State::Finished(stamp))
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn own_file(&self, extension: &str) -> PathBuf {
        self.file(&self.job.file(extension))
    }

    /// `report.html`, except that the regions' page makes way where there are mitoses too.
    pub fn report(&self) -> PathBuf {
        let makes_way = self.job == Job::Regions && self.for_job(Job::Mitoses).own_file("json").exists();
        if makes_way { self.own_file("html") } else { self.file(REPORT) }
    }

    /// Moves the regions' page aside before the first report on mitoses. Tells whether there is one.
    pub(crate) fn make_way_for_mitoses(&self) -> Result<bool> {
        let (regions, aside) = (self.for_job(Job::Regions), self.file(&Job::Regions.file("html")));
        if regions.own_file("json").exists() && regions.report() != aside && regions.report().exists() {
            fs::rename(regions.report(), &aside).with_context(|| format!("cannot write {}", aside.display()))?;
        }
        Ok(aside.exists())
    }
}

pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = read_json(path)?;
    ensure!(format <= newest, "{} has format {format}: use a newer whyslide", path.display());
    read_json(path)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&whyslide_store::read(path)?).with_context(|| format!("{} is damaged", path.display()))
}

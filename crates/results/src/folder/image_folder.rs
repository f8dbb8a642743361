//! One input's folder, and where its files are.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use whyslide_store::{Lock, entries, fingerprint, lock, modification_stamp, try_lock};

use super::names::{CLAIM, Job, REPORT, REVIEW};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageFolder {
    pub(super) path: PathBuf,
}

impl ImageFolder {
    /// The input's folder of this name. No name leads out of `results`.
    pub fn named(results: &Path, name: &str) -> Result<Self> {
        let is_plain = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        let folder = Self { path: results.join(name) };
        ensure!(is_plain && folder.file(CLAIM).exists(), "{} has no results named {name}", results.display());
        Ok(folder)
    }

    /// The folder at this path, if it is an input's.
    pub fn at(path: &Path) -> Option<Self> {
        path.join(CLAIM).exists().then(|| Self { path: path.into() })
    }

    /// Every input's folder, by name. There are none while `results` does not exist.
    pub fn all(results: &Path) -> Result<Vec<Self>> {
        let paths = if results.exists() { entries(results)? } else { Vec::new() };
        Ok(paths.iter().filter_map(|path| Self::at(path)).collect())
    }

    /// The results folder that it is in.
    pub fn results(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn job_file(&self, job: Job, extension: &str) -> PathBuf {
        self.file(&job.file(extension))
    }

    /// `report.html`, except that the regions' page is `regions.html` where there are mitoses too.
    pub fn report(&self, job: Job) -> PathBuf {
        let is_second = job == Job::Regions && self.job_file(Job::Mitoses, "json").exists();
        if is_second { self.job_file(job, "html") } else { self.file(REPORT) }
    }

    pub fn has_review(&self) -> bool {
        self.file(REVIEW).exists()
    }

    /// Changes whenever the results do, and reads none of them.
    pub fn revision(&self) -> String {
        let files = Job::ALL.map(|job| ["state", "json"].map(|extension| self.job_file(job, extension)));
        let stamps = files.into_iter().flatten().chain([self.file(CLAIM)]).map(|path| modification_stamp(&path));
        short_hash(&stamps.collect::<Vec<_>>().join(" "))
    }

    /// The same for the results and their review together.
    pub fn review_revision(&self) -> String {
        self.revision() + &short_hash(&modification_stamp(&self.file(REVIEW)))
    }

    /// Held for a moment by whoever changes the folder's files.
    pub fn lock(&self) -> Result<Lock> {
        lock(&self.file(".lock"))
    }

    /// Held for as long as a run works on this image. `None` if another run has it.
    pub fn reserve(&self, job: Job) -> Result<Option<Lock>> {
        try_lock(&self.file(&format!(".{}", job.file("lock"))))
    }
}

fn short_hash(text: &str) -> String {
    fingerprint([text.as_bytes()])[..12].into()
}

/// Fails if the file exists and lacks the `sign` that all of its kind have, since it is then somebody's own.
pub fn check_is_ours(path: &Path, sign: &str) -> Result<()> {
    let is_foreign =
        fs::read(path).is_ok_and(|bytes| !bytes.is_empty() && !String::from_utf8_lossy(&bytes).contains(sign));
    ensure!(!is_foreign, "{} is not as whyslide wrote it, and would be replaced: rename or move it", path.display());
    Ok(())
}

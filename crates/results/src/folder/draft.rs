//! Replacing several files of a folder as one step.
//!
//! The new files are written into a hidden folder. Renaming that to `.commit-JOB` is the step: until then the old
//! result stands whole, and from then on whoever finds it moves the rest of its files into place.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use whyslide_store::{entries, write_whole};

use super::{
    image_folder::ImageFolder,
    names::{Job, REPORT},
    state::JobState,
};

/// The job's page, whose final name depends on what else the folder holds. An empty one stands for no page.
const PAGE: &str = "page";

/// New files for one job. Dropping it without a commit discards them.
pub struct Draft {
    folder: ImageFolder,
    job: Job,
    path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit there is nothing here, and what cannot be removed now is cleared by the next draft.
        fs::remove_dir_all(&self.path).ok();
    }
}

impl Draft {
    /// The caller holds a lock that keeps out others with the same `purpose`.
    pub fn new(folder: &ImageFolder, job: Job, purpose: &str) -> Result<Self> {
        let path = folder.file(&format!(".draft-{purpose}"));
        if path.exists() {
            fs::remove_dir_all(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(Self { folder: folder.clone(), job, path })
    }

    pub fn folder(&self) -> &ImageFolder {
        &self.folder
    }

    /// Where to write the file that will have this name.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        write_whole(&self.file(name), bytes)
    }

    /// With `None`, the commit removes the page of the earlier result.
    pub fn write_page(&self, page: Option<String>) -> Result<()> {
        self.write(PAGE, page.unwrap_or_default())
    }

    pub fn write_state(&self, state: &JobState) -> Result<()> {
        self.write(&self.job.file("state"), serde_json::to_vec_pretty(state)?)
    }

    pub fn commit(self) -> Result<()> {
        self.commit_if(|_| true).map(drop)
    }

    /// Commits only if the job's state passes the test, and tells whether it did.
    pub fn commit_if(self, test: impl FnOnce(&JobState) -> bool) -> Result<bool> {
        let _lock = self.folder.lock()?;
        self.folder.finish_commits()?;
        if !test(&self.folder.state(self.job).unwrap_or_default()) {
            return Ok(false);
        }
        rename(&self.path, &self.folder.commit_path(self.job))?;
        self.folder.finish_commits().map(|()| true)
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("cannot write {}", to.display()))
}

impl ImageFolder {
    fn commit_path(&self, job: Job) -> PathBuf {
        self.file(&format!(".commit-{}", job.name()))
    }

    /// Whether its files are part old and part new, at this moment or because a run was killed.
    pub fn is_being_replaced(&self) -> bool {
        Job::ALL.iter().any(|&job| self.commit_path(job).exists())
    }

    /// Finishes what a killed run had committed to.
    pub fn recover(&self) -> Result<()> {
        if !self.is_being_replaced() {
            return Ok(());
        }
        let _lock = self.lock()?;
        self.finish_commits()
    }

    /// Every step may be repeated.
    fn finish_commits(&self) -> Result<()> {
        for job in Job::ALL.into_iter().filter(|&job| self.commit_path(job).exists()) {
            let source = self.commit_path(job);
            if source.join(PAGE).exists() {
                self.place_page(job, &source.join(PAGE))?;
            }
            // The state goes last, since it is what says that there is a result.
            let mut files = entries(&source)?;
            files.sort_by_key(|file| file.ends_with(job.file("state")));
            for file in files {
                rename(&file, &self.path.join(file.file_name().unwrap_or_default()))?;
            }
            fs::remove_dir(&source).with_context(|| format!("cannot remove {}", source.display()))?;
        }
        Ok(())
    }

    fn place_page(&self, job: Job, page: &Path) -> Result<()> {
        let report = self.file(REPORT);
        let is_the_regions = self.report(Job::Regions) == report && self.job_file(Job::Regions, "json").exists();
        if job == Job::Mitoses && is_the_regions && report.exists() {
            rename(&report, &self.job_file(Job::Regions, "html"))?;
        }
        let target = self.report(job);
        if page.metadata()?.len() > 0 {
            return rename(page, &target);
        }
        match fs::remove_file(&target) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => fs::remove_file(page),
        }
        .with_context(|| format!("cannot remove {}", target.display()))
    }
}

//! Keeps `summary.csv` and `index.html` true at every moment.
//!
//! A row may lag and say `pending`, but it never shows a count that its folder no longer has: before a result is
//! replaced, its row is written without one.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::Result;
use whyslide_job::on_own_threads;
use whyslide_report::{check_results_folder, refresh_exports, summary_files};
use whyslide_results::{Catalogue, Entry, ImageFolder, RowStatus, Summary, names::SUMMARY};
use whyslide_store::{lock, write_if_changed};

const LOCK: &str = ".summary.lock";

pub(crate) struct SummaryWriter {
    catalogue: Catalogue,
    is_for_separate_jobs: bool,
}

impl SummaryWriter {
    /// Fails if it would replace a file of the user's own. The folder need not exist yet.
    pub fn open(results: &Path) -> Result<Self> {
        check_results_folder(results)?;
        Ok(Self::unchecked(results))
    }

    /// For the viewer, which can show results whose summary it may not write.
    pub fn unchecked(results: &Path) -> Self {
        Self { catalogue: Catalogue::new(results), is_for_separate_jobs: false }
    }

    /// Thousands of jobs must not each read every folder, so this one writes only what would otherwise be false.
    pub(super) fn for_separate_jobs(results: &Path) -> Result<Self> {
        Ok(Self { is_for_separate_jobs: true, ..Self::open(results)? })
    }

    pub(super) fn is_for_separate_jobs(&self) -> bool {
        self.is_for_separate_jobs
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// Brings the reviews' exports, the tables and the index up to date. It writes only the files that change.
    pub fn publish(&self) -> Result<Summary> {
        self.exclusively(|| self.write(&HashSet::new()))
    }

    /// Writes the rows that wait for their jobs without their results, if there is a table.
    pub(super) fn withhold_awaited(&self) -> Result<()> {
        if !self.catalogue.results().join(SUMMARY).exists() {
            return Ok(());
        }
        self.exclusively(|| self.write(&HashSet::new()).map(drop))
    }

    /// Lets `commit` change folders, while the table shows no result for those that are `replaced`.
    /// `commit` is told if those could not be taken out of it.
    pub(super) fn replace(&self, replaced: &HashSet<ImageFolder>, commit: impl FnOnce(&Result<()>) + Send) {
        if self.is_for_separate_jobs && !self.shows_any(replaced) {
            return commit(&Ok(()));
        }
        on_own_threads(|| {
            let lock = lock(&self.catalogue.results().join(LOCK));
            let withhold = || if replaced.is_empty() { Ok(()) } else { self.write(replaced).map(drop) };
            match lock {
                Ok(_lock) => {
                    commit(&withhold());
                    // A table that cannot be written now only lags, and the run's last writing reports why.
                    self.write(&HashSet::new()).ok();
                }
                Err(error) => commit(&Err(error)),
            }
        });
    }

    fn exclusively<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_threads(|| {
            let _lock = lock(&self.catalogue.results().join(LOCK))?;
            work()
        })
    }

    /// Whether the table on disk has a result for any of these folders.
    fn shows_any(&self, folders: &HashSet<ImageFolder>) -> bool {
        let names: Vec<String> = folders.iter().map(|folder| whyslide_report::as_text(&folder.name())).collect();
        let Ok(table) = csv::Reader::from_path(self.catalogue.results().join(SUMMARY)) else { return false };
        let shows = |row: csv::StringRecord| {
            names.iter().any(|name| row.get(1) == Some(name)) && !matches!(row.get(2), Some("updating" | "pending"))
        };
        !names.is_empty() && table.into_records().flatten().any(shows)
    }

    fn write(&self, withheld: &HashSet<ImageFolder>) -> Result<Summary> {
        let mut entries = self.catalogue.entries()?;
        let mut export_failures = HashMap::new();
        for (index, entry) in entries.iter_mut().enumerate() {
            if entry.needs_exports && !withheld.contains(&entry.folder) {
                export_failures.extend(refresh_exports(&entry.folder).err().map(|error| (index, error)));
                self.catalogue.forget(&entry.folder);
                *entry = self.catalogue.entry(&entry.folder);
            }
        }
        // A job takes out the rows of all the jobs to come, so that only the first of them reads every folder.
        let is_next = |entry: &Entry| self.is_for_separate_jobs && entry.is_awaited && entry.mitoses.is_some();
        let mut summary = Summary::new(&entries, |entry| withheld.contains(&entry.folder) || is_next(entry));
        for (index, error) in export_failures {
            summary.rows[index].status = RowStatus::Failed;
            summary.rows[index].error = Some(format!("{error:#}"));
        }
        let results = self.catalogue.results();
        for (name, bytes) in summary_files(results, &summary, &entries)? {
            write_if_changed(&results.join(name), bytes)?;
        }
        Ok(summary)
    }
}

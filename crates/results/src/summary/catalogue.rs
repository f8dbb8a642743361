//! The entries of a results folder, each read again only when its files have changed.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use rayon::prelude::*;
use whyslide_job::locked;
use whyslide_store::modification_stamp;

use super::entry::Entry;
use crate::folder::{
    ImageFolder,
    names::{REPORT, REVIEWED_COUNTS},
};

/// An entry, with the stamps of its own files and of those that it watches.
type Known = (Arc<Entry>, String, String);

pub struct Catalogue {
    results: PathBuf,
    known: Mutex<HashMap<ImageFolder, Known>>,
}

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| modification_stamp(path) + ";").collect()
}

impl Catalogue {
    /// The folder need not exist yet.
    pub fn new(results: &Path) -> Self {
        Self { results: results.into(), known: Mutex::default() }
    }

    pub fn results(&self) -> &Path {
        &self.results
    }

    /// By the folders' names.
    pub fn entries(&self) -> Result<Vec<Arc<Entry>>> {
        Ok(ImageFolder::all(&self.results)?.par_iter().map(|folder| self.entry(folder)).collect())
    }

    pub fn entry(&self, folder: &ImageFolder) -> Arc<Entry> {
        // Taken before the files are read, so that a change made meanwhile is seen next time.
        let pages = stamps(&[folder.file(REPORT), folder.file(REVIEWED_COUNTS)]);
        let revision = format!("{} {pages} {}", folder.review_revision(), folder.is_being_replaced());
        let known = locked(&self.known).get(folder).cloned();
        if let Some((entry, own, watched)) = known
            && own == revision
            && watched == stamps(&entry.watched)
        {
            return entry;
        }
        let entry = Arc::new(Entry::read(folder));
        let watched = stamps(&entry.watched);
        locked(&self.known).insert(folder.clone(), (entry.clone(), revision, watched));
        entry
    }

    /// For whoever has just changed the folder, since some file systems keep times only to two seconds.
    pub fn forget(&self, folder: &ImageFolder) {
        locked(&self.known).remove(folder);
    }
}

//! The images that have no count yet, with what their headers say.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use quick_cache::sync::Cache;
use rayon::prelude::*;
use serde::Serialize;
use whyslide_results::{Entry, file_name, find_folder, path_text};
use whyslide_slide::inspect;
use whyslide_store::{file_fingerprint, modification_stamp};

use super::options::Options;
use crate::{Input, flags::describe};

/// More than any cohort that is detected from a page.
const MOST_REMEMBERED: usize = 50_000;

/// What an image's header says, or why it cannot be read.
#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Header {
    Read { width: u32, height: u32, mpp: Option<f64> },
    Unreadable(String),
}

#[derive(Serialize)]
pub(super) struct Waiting {
    #[serde(skip)]
    pub file: PathBuf,
    pub path: String,
    image: String,
    #[serde(flatten)]
    header: Header,
    /// Why an earlier run failed.
    failure: Option<String>,
}

impl Waiting {
    pub fn is_unreadable(&self) -> bool {
        matches!(self.header, Header::Unreadable(_))
    }
}

/// A file, with its size and time of change.
type FileVersion = (PathBuf, String);

/// Remembers what it has read of each file, since the page asks every second.
pub(super) struct WaitingList {
    headers: Cache<FileVersion, Header>,
    fingerprints: Cache<FileVersion, Option<String>>,
}

impl Default for WaitingList {
    fn default() -> Self {
        Self { headers: Cache::new(MOST_REMEMBERED), fingerprints: Cache::new(MOST_REMEMBERED) }
    }
}

fn remembered<T: Clone>(cache: &Cache<FileVersion, T>, file: &Path, read: impl FnOnce() -> T) -> T {
    let key = (file.to_owned(), modification_stamp(file));
    cache.get(&key).unwrap_or_else(|| {
        let value = read();
        cache.insert(key, value.clone());
        value
    })
}

impl WaitingList {
    /// The images that the viewer was started on, and those that an earlier run did not finish.
    pub fn list(&self, options: &Options, entries: &[Arc<Entry>]) -> Result<Vec<Waiting>> {
        let (counted, uncounted): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.mitoses.is_some() || entry.is_being_replaced);
        let mut files: Vec<_> = uncounted.iter().map(|entry| (entry.input.clone(), entry.failure.clone())).collect();
        let known: HashSet<&Path> = entries.iter().map(|entry| &*entry.input).collect();
        let root = std::path::absolute(&options.images)?;
        let offered = Input::search(std::slice::from_ref(&root), options.scale)?.into_iter();
        let is_new = |file: &PathBuf| !known.contains(&**file) && find_folder(&options.results, file).is_none();
        files.extend(offered.map(|input| input.path).filter(is_new).map(|file| (file, None)));

        let waiting = |(file, failure): (PathBuf, Option<String>)| {
            let image = file_name(&file);
            // The image may have moved since its results were made.
            let fingerprint = || remembered(&self.fingerprints, &file, || file_fingerprint(&file).ok());
            let has_moved = |entry: &&Arc<Entry>| {
                let is_copy = || entry.input.starts_with(&root) && entry.input.exists();
                entry.name == image
                    && !known.contains(&*file)
                    && !is_copy()
                    && entry.fingerprint() == fingerprint().as_deref()
            };
            if !file.is_file() {
                return None;
            }
            if let Some(entry) = counted.iter().copied().find(has_moved) {
                if !entry.input.exists() {
                    // Results that cannot be written are still shown, and the page then asks where the slide is.
                    entry.folder.point_to(&file).ok();
                }
                return None;
            }
            let header = remembered(&self.headers, &file, || match inspect(&file, options.scale) {
                Ok(info) => Header::Read { width: info.width, height: info.height, mpp: info.mpp },
                Err(error) => Header::Unreadable(describe(&error)),
            });
            Some(Waiting { path: path_text(&file), file, image, header, failure })
        };
        let mut waiting: Vec<_> = files.into_par_iter().filter_map(waiting).collect();
        waiting.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(waiting)
    }
}

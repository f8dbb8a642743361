//! The list of slides: those with results, and those still to be detected in.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::Hash,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use whyslide_review::{ImageFolder, Job, Row};
use whyslide_slide::{image_files, inspect};
use whyslide_store::file_fingerprint;

use crate::{Options, server::locked};

/// Values that are made again only when their revision changes.
struct Memo<K, V>(Mutex<HashMap<K, (String, V)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: K, revision: String, make: impl FnOnce() -> V) -> V {
        let known = locked(&self.0).get(&key).filter(|(own, _)| *own == revision).map(|(_, value)| value.clone());
        known.unwrap_or_else(|| {
            let value = make();
            locked(&self.0).insert(key, (revision, value.clone()));
            value
        })
    }
}

/// What an image's header says, or why it cannot be read.
#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Header {
    Read { width: u32, height: u32, mpp: Option<f64> },
    Unreadable(String),
}

/// An image without results for mitoses.
#[derive(Serialize)]
pub(crate) struct Waiting {
    #[serde(skip)]
    pub file: PathBuf,
    pub path: String,
    image: String,
    #[serde(flatten)]
    header: Header,
    /// Why an earlier run failed.
    failure: Option<String>,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    rows: Memo<String, Row>,
    headers: Memo<PathBuf, Header>,
    fingerprints: Memo<PathBuf, Option<String>>,
}

fn revision(file: &Path) -> String {
    format!("{:?}", file.metadata().ok().map(|facts| (facts.len(), facts.modified().ok())))
}

impl Catalogue {
    pub fn rows(&self, results: &Path) -> Result<Vec<Row>> {
        let folders = if results.exists() { ImageFolder::all(results, Job::Mitoses)? } else { Vec::new() };
        let row = |folder: &ImageFolder| self.rows.get(folder.name(), folder.review_revision(), || Row::of(folder));
        Ok(folders.par_iter().map(row).collect())
    }

    pub fn waiting(&self, options: &Options, rows: &[Row]) -> Result<Vec<Waiting>> {
        let mut offered = image_files(std::slice::from_ref(&options.images), &|_| true)?;
        offered.retain(|path| !path.is_dir());
        let (done, undone): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.model.is_some());
        let mut files: BTreeMap<PathBuf, Option<String>> =
            offered.into_iter().filter_map(|file| Some((file.canonicalize().ok()?, None))).collect();
        let resumable = undone.into_iter().filter(|row| Path::new(&row.path).is_file());
        files.extend(resumable.map(|row| (row.path.clone().into(), row.error.clone())));

        let paths: HashSet<&str> = done.iter().map(|row| &*row.path).collect();
        let waiting = |(file, failure): (PathBuf, Option<String>)| {
            let (path, image) = (file.to_string_lossy().into_owned(), file.file_name()?.to_string_lossy().into_owned());
            // The image may have moved since its results were made.
            let fingerprint = || self.fingerprints.get(file.clone(), revision(&file), || file_fingerprint(&file).ok());
            if paths.contains(&*path) || done.iter().any(|row| row.image == image && row.fingerprint == fingerprint()) {
                return None;
            }
            let header = self.headers.get(file.clone(), revision(&file), || match inspect(&file, options.scale) {
                Ok(info) => Header::Read { width: info.width, height: info.height, mpp: info.mpp },
                Err(error) => Header::Unreadable(format!("{error:#}")),
            });
            Some(Waiting { file, path, image, header, failure })
        };
        Ok(files.into_par_iter().filter_map(waiting).collect())
    }
}

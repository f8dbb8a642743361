//! `input.json`: where a folder's image was last seen.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_slide::Scale;
use whyslide_store::{modification_stamp, write_whole};

use super::{
    image_folder::ImageFolder,
    names::{CLAIM, DATASET_PREFIX, Job, SUMMARY},
};
use crate::{
    image::{ImageInfo, file_name, path_text},
    json::read_json,
};

/// How many folders above the results, and above the image, may have moved along with them.
const SHARED_DEPTH: usize = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    input: String,
    /// The path exactly, where it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact_input: Option<OsString>,
    /// Where the results were then, by which a moved or copied results folder is told.
    pub results: Option<String>,
    /// The file's size and time of change, which a rename keeps. It identifies an image that was never read.
    pub modified: Option<String>,
}

impl Claim {
    pub fn new(folder: &ImageFolder, input: &Path) -> Result<Self> {
        let input = full_path(input)?;
        Ok(Self {
            input: path_text(&input),
            results: Some(path_text(&folder.results().canonicalize()?)),
            modified: input.is_file().then(|| modification_stamp(&input)),
            exact_input: input.to_str().is_none().then(|| input.into()),
        })
    }

    pub fn of(folder: &ImageFolder) -> Result<Self> {
        read_json(&folder.file(CLAIM))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(self)?)
    }

    pub fn path(&self) -> PathBuf {
        self.exact_input.clone().map_or_else(|| self.input.clone().into(), PathBuf::from)
    }

    /// The path may have been written on another system.
    fn parts(&self) -> Vec<&str> {
        if self.input.starts_with('/') {
            self.input.split('/').collect()
        } else {
            self.input.split(['/', '\\']).collect()
        }
    }

    /// Where the image would be, had it moved along with the results that are now at `results`.
    pub fn path_beside(&self, results: &Path) -> Option<PathBuf> {
        let path = self.path();
        let mut pairs = Path::new(self.results.as_ref()?).ancestors().zip(results.ancestors());
        pairs.find_map(|(then, now)| Some(now.join(path.strip_prefix(then).ok()?)))
    }

    pub fn file_name(&self) -> &str {
        self.parts().pop().unwrap_or_default()
    }
}

/// The path with its folder resolved, but not its last part, so that a link keeps its own name.
pub(super) fn location(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|parent| parent.canonicalize().ok());
    folder.zip(path.file_name()).map_or_else(|| path.into(), |(folder, name)| folder.join(name))
}

/// An absolute path without `..`. Links stay as they are, since their names may be pseudonyms.
pub(super) fn full_path(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)?;
    let mut plain = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    // After a link to a folder, `..` leads somewhere else than it seems to.
    let is_same = plain == absolute || !absolute.exists() || location(&plain) == location(&absolute);
    Ok(if is_same { plain } else { location(&absolute) })
}

/// Whether all images in this folder are whyslide's own pictures, so that a search for inputs skips it. That is never
/// a whole folder of results, since results may be written among the slides themselves.
pub fn holds_only_our_pictures(path: &Path) -> bool {
    let is_exported_dataset = file_name(path).starts_with(DATASET_PREFIX) && path.with_file_name(SUMMARY).exists();
    is_exported_dataset || ImageFolder::at(path).is_some_and(|folder| Claim::of(&folder).is_ok())
}

impl ImageFolder {
    /// The image's full path when it was last seen.
    pub fn input(&self) -> Result<PathBuf> {
        Ok(Claim::of(self)?.path())
    }

    /// The last part of that path.
    pub fn input_name(&self) -> Result<String> {
        Ok(Claim::of(self)?.file_name().into())
    }

    /// What the results say of their image.
    pub fn image(&self) -> Result<ImageInfo<Option<Scale>>> {
        let mut jobs = Job::ALL;
        jobs.sort_by_key(|&job| !self.has_result(job));
        let file = jobs.into_iter().map(|job| self.job_file(job, "json")).find(|file| file.exists());
        read_json(&file.with_context(|| format!("{} has no results", self.name()))?)
    }

    /// The image's file: where it was, or where it would be had it moved along with the results.
    pub fn locate<S: Copy + Into<Option<Scale>>>(&self, image: &ImageInfo<S>) -> Option<PathBuf> {
        let claim = Claim::of(self).ok()?;
        let results = self.results().canonicalize().ok()?;
        let parts = claim.parts();
        let endings: Vec<PathBuf> =
            (1..=SHARED_DEPTH.min(parts.len())).map(|count| parts[parts.len() - count..].iter().collect()).collect();
        let nearby = results.ancestors().take(SHARED_DEPTH).flat_map(|above| endings.iter().map(|end| above.join(end)));
        std::iter::once(claim.path()).chain(nearby).find(|path| image.is_at(path))
    }

    /// Records that the image is now at `path`, or in that folder.
    pub fn point_to(&self, path: &Path) -> Result<()> {
        let image = self.image()?;
        let path = if path.is_dir() { path.join(&image.name) } else { path.into() };
        ensure!(path.is_file(), "there is no file {}", path.display());
        ensure!(image.is_at(&path), "{} is not the image that these results were made from", path.display());
        self.set_input(&path)
    }

    pub(super) fn set_input(&self, input: &Path) -> Result<()> {
        write_whole(&self.file(CLAIM), Claim::new(self, input)?.encode()?)
    }
}

//! The libraries of a results folder, and `libraries.json`, which says how whyslide came by them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use whyslide_store::write_if_changed;

use crate::{
    folder::names::{LIBRARIES, LIBRARIES_INDEX, OWN_LIBRARY},
    json::{FORMAT, read_if_present, read_versioned},
    library::{LibraryFile, Scoring},
};

/// How whyslide made a library. One that it did not make was supplied or curated, and is never replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LibrarySource {
    /// To the results in the folder, which had this many candidates.
    Fitted { candidates: usize },
    /// From the examples of the library with this id, which was for another model or threshold.
    Refitted { from: String },
}

#[derive(Serialize, Deserialize)]
struct MadeLibrary {
    id: String,
    #[serde(flatten)]
    scoring: Scoring,
    source: LibrarySource,
}

#[derive(Serialize, Deserialize)]
pub struct Libraries {
    format: u32,
    /// Oldest first.
    made: Vec<MadeLibrary>,
    /// The id of a curated library while it is being applied. It is cleared once every matching result uses it.
    adopting: Option<String>,
    #[serde(skip)]
    results: PathBuf,
}

impl Libraries {
    pub fn open(results: &Path) -> Result<Self> {
        let stored: Option<Self> = read_if_present(&results.join(LIBRARIES_INDEX), read_versioned)?;
        let empty = || Self { format: FORMAT, made: Vec::new(), adopting: None, results: PathBuf::new() };
        Ok(Self { results: results.into(), ..stored.unwrap_or_else(empty) })
    }

    fn save(&self) -> Result<()> {
        write_if_changed(&self.results.join(LIBRARIES_INDEX), serde_json::to_vec_pretty(self)?)
    }

    fn kept_path(&self, id: &str) -> PathBuf {
        let name: String = id.chars().filter(char::is_ascii_hexdigit).take(16).collect();
        self.results.join(LIBRARIES).join(name + ".safetensors")
    }

    /// The folder's copy of the library with this id.
    pub fn kept(&self, id: &str) -> Result<Option<LibraryFile>> {
        read_if_present(&self.kept_path(id), LibraryFile::open)
    }

    pub fn has(&self, id: &str) -> bool {
        self.kept_path(id).exists()
    }

    /// Keeps a copy, since the file that it came from may be replaced or left behind.
    pub fn keep(&self, library: &LibraryFile) -> Result<()> {
        let path = self.kept_path(&library.id());
        if path.exists() { Ok(()) } else { library.save(&path) }
    }

    pub fn own_path(&self) -> PathBuf {
        self.results.join(OWN_LIBRARY)
    }

    /// `prototypes.safetensors`, which explains results for which no library is named.
    pub fn own(&self) -> Result<Option<LibraryFile>> {
        read_if_present(&self.own_path(), LibraryFile::open)
    }

    /// Replaces `prototypes.safetensors`, and keeps a copy of what it held.
    pub fn set_own(&self, library: &LibraryFile) -> Result<()> {
        LibraryFile::FORMAT.check_destination(&self.own_path())?;
        if let Some(earlier) = self.own()? {
            self.keep(&earlier)?;
        }
        library.save(&self.own_path())
    }

    /// Keeps a library that whyslide has just made, and notes how.
    pub fn add(&mut self, library: &LibraryFile, scoring: &Scoring, source: LibrarySource) -> Result<()> {
        self.keep(library)?;
        self.made.retain(|made| made.id != library.id());
        self.made.push(MadeLibrary { id: library.id(), scoring: scoring.clone(), source });
        self.save()
    }

    /// Whether a run fitted this library for itself, and so may replace it.
    pub fn is_fitted(&self, id: &str) -> bool {
        self.made.iter().any(|made| made.id == id && matches!(made.source, LibrarySource::Fitted { .. }))
    }

    /// A library that the user names is theirs from then on, even if a run once fitted it.
    pub fn mark_as_supplied(&mut self, id: &str) -> Result<()> {
        if !self.is_fitted(id) {
            return Ok(());
        }
        self.made.retain(|made| made.id != id);
        self.save()
    }

    /// The last library that a run fitted to such results, and how many candidates they had.
    pub fn last_fitted(&self, scoring: &Scoring) -> Result<Option<(LibraryFile, usize)>> {
        for made in self.made.iter().rev().filter(|made| made.scoring == *scoring) {
            if let LibrarySource::Fitted { candidates } = made.source {
                return Ok(self.kept(&made.id)?.map(|library| (library, candidates)));
            }
        }
        Ok(None)
    }

    /// Deletes the libraries that runs fitted and that are not in use, which hold pictures and names of earlier slides.
    pub fn discard_fitted(&mut self, is_used: impl Fn(&str) -> bool) -> Result<()> {
        let ids = self.made.iter().map(|made| made.id.clone());
        let unused: Vec<String> = ids.filter(|id| self.is_fitted(id) && !is_used(id)).collect();
        for path in unused.iter().map(|id| self.kept_path(id)).filter(|path| path.exists()) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.made.retain(|made| !unused.contains(&made.id));
        self.save()
    }

    /// The id of the library that the user supplied or curated, if this is that one or a refit of it.
    pub fn supplied_origin(&self, id: &str) -> Option<String> {
        let origin = match self.made.iter().find(|made| made.id == id).map(|made| &made.source) {
            Some(LibrarySource::Fitted { .. }) => return None,
            Some(LibrarySource::Refitted { from }) if self.has(from) => from,
            _ => id,
        };
        self.has(origin).then(|| origin.into())
    }

    /// The library itself if it suits such results, or else an earlier refit of it that does.
    pub fn suited(&self, library: &LibraryFile, scoring: &Scoring) -> Result<Option<LibraryFile>> {
        if library.suits(scoring) {
            return Ok(Some(library.clone()));
        }
        let source = LibrarySource::Refitted { from: library.id() };
        let refit = self.made.iter().rfind(|made| made.scoring == *scoring && made.source == source);
        refit.map_or(Ok(None), |made| self.kept(&made.id))
    }

    /// Commits to a curated library. From here on, any command finishes the change if this one is killed.
    pub fn begin_adopting(&mut self, library: &LibraryFile) -> Result<()> {
        self.keep(library)?;
        // Curation may change nothing, and still makes the library the user's.
        self.made.retain(|made| made.id != library.id());
        self.adopting = Some(library.id());
        self.save()
    }

    /// The curated library that does not yet explain all of its results.
    pub fn adopting(&self) -> Result<Option<LibraryFile>> {
        self.adopting.as_ref().map_or(Ok(None), |id| self.kept(id))
    }

    pub fn finish_adopting(&mut self) -> Result<()> {
        self.adopting = None;
        self.save()
    }
}

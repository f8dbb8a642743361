//! The library that explains an image's figures.

use anyhow::Result;
use rayon::prelude::*;
use whyslide_predictions::Detection;
use whyslide_prototypes::Explanation;

use crate::{
    findings::Findings,
    folder::{ImageFolder, Job},
    image::ImageInfo,
    libraries::Libraries,
    library::{LibraryFile, Origin},
    mitoses::MitosesFile,
};

/// A library that suits some figures, or why there is none.
#[derive(Clone)]
pub enum Explainer {
    Library(LibraryFile),
    Missing(String),
}

impl Explainer {
    /// The library that explained a folder's results.
    pub fn of(folder: &ImageFolder) -> Result<Self> {
        if !folder.has_result(Job::Mitoses) {
            return Ok(Self::Missing("No mitoses were looked for in this image.".into()));
        }
        let Some(id) = MitosesFile::open(folder)?.library else {
            let reason = "These results have no library of examples yet. \
                One is fitted when a detection ends with at least 8 candidates.";
            return Ok(Self::Missing(reason.into()));
        };
        let lost = "The library that explained these results is no longer with them. Explain them again.";
        Ok(Libraries::open(folder.results())?.kept(&id)?.map_or(Self::Missing(lost.into()), Self::Library))
    }

    pub fn library(&self) -> Option<&LibraryFile> {
        if let Self::Library(file) = self { Some(file) } else { None }
    }

    /// `None` without a library. The figure never takes part in its own explanation.
    pub fn explain(&self, image: &ImageInfo, figure: &Detection) -> Result<Option<Explanation>> {
        let Some(file) = self.library() else { return Ok(None) };
        let origin = Origin::new(image, figure.at);
        let is_itself = |prototype: usize| file.cells()[prototype].origin.is_same_cell(&origin);
        file.library.explain(&figure.features, figure.score, is_itself).map(Some)
    }

    /// An explanation for each figure, or none at all without a library.
    pub fn explain_all(&self, findings: &Findings) -> Result<Vec<Explanation>> {
        let explain = |figure: &Detection| self.explain(&findings.record.image, figure).transpose();
        findings.figures.par_iter().filter_map(explain).collect()
    }
}

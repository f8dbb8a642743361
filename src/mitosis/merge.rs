//! Bringing a folder of results up to date, whatever became of the runs that wrote it.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, ensure};
use whyslide_job::Progress;
use whyslide_results::{ImageFolder, Summary};

use super::explaining::Explaining;
use crate::pipeline::SummaryWriter;

/// Finishes what stopped runs and curations left, and then writes the reviews' exports, the tables and the index.
/// It needs no image and no model, and writes only what has changed.
pub fn merge(results: &Path, progress: &dyn Progress) -> Result<Summary> {
    let summary = SummaryWriter::open(results)?;
    ensure!(!ImageFolder::all(results)?.is_empty(), "{} holds no results", results.display());
    finish(&summary, progress)
}

pub(crate) fn finish(summary: &SummaryWriter, progress: &dyn Progress) -> Result<Summary> {
    for (folder, error) in Explaining::default().run(summary.catalogue(), &HashSet::new(), progress)? {
        progress.note(&format!("{} could not be explained: {}", folder.name(), progress.describe(&error)));
    }
    summary.publish()
}

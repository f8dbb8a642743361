//! The tables and the index page over every input of a results folder.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use minijinja::context;
use whyslide_results::{
    Entry, Job, Summary, check_is_ours, file_name,
    names::{ANNOTATIONS, INDEX, SUMMARY},
};

use crate::{
    page::{PAGE_SIGN, render},
    spreadsheet::table,
};

const ANNOTATIONS_SIGN: &str = "image,folder,annotation,";

/// Fails if the folder has a `summary.csv` or `index.html` of somebody's own, which a run would replace.
pub fn check_results_folder(results: &Path) -> Result<()> {
    check_is_ours(&results.join(SUMMARY), "image,folder,status,")?;
    check_is_ours(&results.join(INDEX), PAGE_SIGN)
}

/// What `summary.csv` holds.
pub fn summary_table(summary: &Summary) -> Result<Vec<u8>> {
    table(&summary.rows)
}

/// The name and the contents of each file. The summary was made from the `entries`.
pub fn summary_files(
    results: &Path,
    summary: &Summary,
    entries: &[Arc<Entry>],
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    check_results_folder(results)?;
    let pages = entries.iter().map(|entry| {
        let regions = entry.regions.is_some().then(|| file_name(&entry.folder.report(Job::Regions)));
        context!(report => entry.has_report, regions)
    });
    let index = render("index.html", context!(summary, pages => pages.collect::<Vec<_>>()))?;
    let mut files = vec![(SUMMARY, summary_table(summary)?), (INDEX, index.into_bytes())];

    // A table of the user's own with this name is in the way only if there are annotations to write.
    let annotations = results.join(ANNOTATIONS);
    let is_ours = check_is_ours(&annotations, ANNOTATIONS_SIGN);
    if !summary.annotations.is_empty() || annotations.exists() && is_ours.is_ok() {
        is_ours?;
        files.push((ANNOTATIONS, table(&summary.annotations)?));
    }
    Ok(files)
}

//! The table and the index page over every input of a results folder.

use std::path::Path;

use anyhow::{Result, ensure};
use minijinja::context;
use rayon::prelude::*;
use serde::Serialize;
use whyslide_store::write_whole;

use crate::{
    ImageFolder, Job, RegionRecord, Tally,
    decisions::{refresh_exports, tally},
    folder::{INDEX, STOPPED, SUMMARY, last_part},
    mitoses::exports::Mitoses,
    page::{PAGE_SIGN, render},
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub image: String,
    pub folder: String,
    /// "ok" or "failed".
    pub status: &'static str,
    pub mitoses: Option<usize>,
    pub borderline: Option<usize>,
    pub tissue_mm2: Option<f64>,
    pub mitoses_per_mm2: Option<f64>,
    /// Whether a person has checked every call in the hotspot.
    pub reviewed: Option<bool>,
    pub hotspot_count: Option<usize>,
    pub hotspot_per_mm2: Option<f64>,
    pub hotspot_area_mm2: Option<f64>,
    pub hotspot_tissue_mm2: Option<f64>,
    pub mpp: Option<f64>,
    pub threshold: Option<f32>,
    pub model: Option<String>,
    pub verdict: Option<String>,
    pub positive_share: Option<f64>,
    pub positive_mm2: Option<f64>,
    pub region_model: Option<String>,
    pub warning: Option<String>,
    pub error: Option<String>,
    pub path: String,
    /// This and the rest are empty until somebody reviews the image.
    pub reviewed_mitoses: Option<usize>,
    pub reviewed_share: Option<f64>,
    pub reviewed_tissue_mm2: Option<f64>,
    pub reviewed_hotspot_count: Option<usize>,
    pub reviewed_hotspot_share: Option<f64>,
    pub reviewed_hotspot_per_mm2: Option<f64>,
    pub reviewed_hotspot_tissue_mm2: Option<f64>,
    /// Whether another window has overtaken the pinned one.
    pub reviewed_hotspot_overtaken: Option<bool>,
    /// Whether a drawn region limits the reviewed counts.
    pub reviewed_in_region: Option<bool>,
    pub reviewed_threshold: Option<f32>,
    pub reviewers: Option<String>,
    #[serde(skip)]
    pub fingerprint: Option<String>,
}

fn rounded(value: f64) -> Option<f64> {
    Some((value * 1e4).round() / 1e4).filter(|value| value.is_finite())
}

/// A spreadsheet would run text that starts like a formula.
pub(crate) fn as_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

impl Row {
    pub fn of(folder: &ImageFolder) -> Self {
        let path = folder.input().unwrap_or_default();
        let image = last_part(&path).into();
        let mut row = Self { image, path, folder: folder.name(), ..Self::default() };
        let mitoses = folder.for_job(Job::Mitoses).results().map(|found| found.map(|found| row.add_mitoses(found)));
        let regions = folder.for_job(Job::Regions).results().map(|found| found.map(|found| row.add_regions(found)));
        let review = tally(folder).map(|found| found.map(|found| row.add_review(found)));
        let error = match (mitoses, regions) {
            (Ok(None), Ok(None)) => Some(STOPPED.into()),
            (mitoses, regions) => mitoses.and(regions).and(review).err().map(|error| format!("{error:#}")),
        };
        Self { status: if error.is_some() { "failed" } else { "ok" }, error, ..row }
    }

    fn add_mitoses(&mut self, Mitoses { record, figures, .. }: Mitoses) {
        let mitoses = figures.iter().filter(|figure| figure.accepted).count();
        self.mitoses = Some(mitoses);
        self.borderline = Some(figures.len() - mitoses);
        self.tissue_mm2 = rounded(record.tissue_mm2);
        self.mitoses_per_mm2 = rounded(mitoses as f64 / record.tissue_mm2);
        self.reviewed = Some(false);
        self.hotspot_per_mm2 = rounded(record.hotspot.count as f64 / record.hotspot.tissue_mm2);
        self.hotspot_count = Some(record.hotspot.count);
        self.hotspot_area_mm2 = rounded(record.hotspot.area_mm2);
        self.hotspot_tissue_mm2 = rounded(record.hotspot.tissue_mm2);
        self.mpp = rounded(record.mpp.mpp());
        self.threshold = Some(record.settings.threshold);
        self.model = Some(record.model);
        self.warning = record.warning;
        self.fingerprint = Some(record.fingerprint);
    }

    fn add_review(&mut self, Tally { whole, hotspot, threshold, in_region, overtaken_by, reviewers, .. }: Tally) {
        // Rounded down, so that 1 means all.
        let share = |share: f64| Some((share * 1e4 + 1e-9).floor() / 1e4);
        self.reviewed = Some(hotspot.share_reviewed == 1.);
        self.reviewed_mitoses = Some(whole.reviewed);
        self.reviewed_share = share(whole.share_reviewed);
        self.reviewed_tissue_mm2 = rounded(whole.tissue_mm2);
        self.reviewed_hotspot_count = Some(hotspot.reviewed);
        self.reviewed_hotspot_share = share(hotspot.share_reviewed);
        self.reviewed_hotspot_per_mm2 = rounded(hotspot.reviewed as f64 / hotspot.tissue_mm2);
        self.reviewed_hotspot_tissue_mm2 = rounded(hotspot.tissue_mm2);
        self.reviewed_hotspot_overtaken = Some(overtaken_by.is_some());
        self.reviewed_in_region = Some(in_region);
        self.reviewed_threshold = Some(threshold);
        self.reviewers = Some(Vec::from_iter(reviewers).join(", "));
    }

    fn add_regions(&mut self, record: RegionRecord) {
        self.mpp = self.mpp.or(record.mpp.and_then(|scale| rounded(scale.mpp())));
        self.verdict = record.verdict;
        self.fingerprint = self.fingerprint.take().or(record.fingerprint);
        self.positive_share = rounded(record.positive_share);
        self.positive_mm2 = record.positive_mm2.and_then(rounded);
        self.region_model = Some(record.model);
        self.warning = self.warning.take().or(record.warning);
    }

    fn for_spreadsheets(mut self) -> Self {
        let optional = [
            &mut self.model,
            &mut self.verdict,
            &mut self.region_model,
            &mut self.warning,
            &mut self.error,
            &mut self.reviewers,
        ];
        for text in optional.into_iter().flatten().chain([&mut self.image, &mut self.folder, &mut self.path]) {
            *text = as_text(text);
        }
        self
    }
}

/// Fails if the folder has a `summary.csv` or `index.html` of somebody's own, which a merge would replace.
pub fn check_results_folder(results: &Path) -> Result<()> {
    check_is_ours(&results.join(SUMMARY), "image,folder,status,")?;
    check_is_ours(&results.join(INDEX), PAGE_SIGN)
}

/// Fails if the file exists and lacks the `sign` that all of its kind have.
pub(crate) fn check_is_ours(path: &Path, sign: &str) -> Result<()> {
    let is_foreign =
        std::fs::read(path).is_ok_and(|bytes| !bytes.is_empty() && !String::from_utf8_lossy(&bytes).contains(sign));
    ensure!(
        !is_foreign,
        "{} is not as whyslide wrote it, and would be replaced: move it, or use another folder",
        path.display()
    );
    Ok(())
}

/// What `summary.csv` holds.
pub fn summary_table(rows: &[Row]) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| table.serialize(row.clone().for_spreadsheets()))?;
    Ok(table.into_inner()?)
}

/// Rebuilds `summary.csv` and `index.html` from the inputs' folders, and any exports of reviews that are out of date.
pub fn merge(results: &Path) -> Result<Vec<Row>> {
    check_results_folder(results)?;
    let folders = ImageFolder::all(results, Job::Regions)?;
    ensure!(!folders.is_empty(), "{} holds no results", results.display());
    let row = |folder: &ImageFolder| match refresh_exports(folder) {
        Ok(()) => Row::of(folder),
        Err(error) => Row { status: "failed", error: Some(format!("{error:#}")), ..Row::of(folder) },
    };
    let rows: Vec<Row> = folders.par_iter().map(row).collect();
    write_whole(&results.join(SUMMARY), summary_table(&rows)?)?;
    let region_pages: Vec<_> = folders
        .iter()
        .map(|folder| folder.report().file_name().map(|name| name.to_string_lossy().into_owned()))
        .collect();
    write_whole(&results.join(INDEX), render("index.html", context!(rows, region_pages))?)?;
    Ok(rows)
}

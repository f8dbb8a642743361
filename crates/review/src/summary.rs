//! The table and the index page over every input of a results folder.

use std::path::Path;

use anyhow::{Result, ensure};
use minijinja::context;
use rayon::prelude::*;
use serde::Serialize;
use whyslide_store::write_whole;

use crate::{
    ImageFolder, Job, RegionRecord,
    folder::{INDEX, STOPPED, SUMMARY},
    mitoses::exports::Mitoses,
    page::render,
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
    /// Whether a person has checked the calls.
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
}

fn rounded(value: f64) -> Option<f64> {
    Some((value * 1e4).round() / 1e4).filter(|value| value.is_finite())
}

impl Row {
    fn of(folder: &ImageFolder) -> Self {
        let path = folder.input().unwrap_or_default();
        let image = path.rsplit(['/', '\\']).next().unwrap_or_default().into();
        let mut row = Self { image, path, folder: folder.name(), ..Self::default() };
        let mitoses = folder.for_job(Job::Mitoses).results().map(|found| found.map(|found| row.add_mitoses(found)));
        let regions = folder.for_job(Job::Regions).results().map(|found| found.map(|found| row.add_regions(found)));
        let error = match (mitoses, regions) {
            (Ok(None), Ok(None)) => Some(STOPPED.into()),
            (mitoses, regions) => mitoses.and(regions).err().map(|error| format!("{error:#}")),
        };
        Self { status: if error.is_some() { "failed" } else { "ok" }, error, ..row }
    }

    fn add_mitoses(&mut self, Mitoses { record, figures, reviewed, .. }: Mitoses) {
        let mitoses = figures.iter().filter(|figure| figure.accepted).count();
        self.mitoses = Some(mitoses);
        self.borderline = Some(figures.len() - mitoses);
        self.tissue_mm2 = rounded(record.tissue_mm2);
        self.mitoses_per_mm2 = rounded(mitoses as f64 / record.tissue_mm2);
        self.reviewed = Some(reviewed);
        self.hotspot_per_mm2 = rounded(record.hotspot.count as f64 / record.hotspot.tissue_mm2);
        self.hotspot_count = Some(record.hotspot.count);
        self.hotspot_area_mm2 = rounded(record.hotspot.area_mm2);
        self.hotspot_tissue_mm2 = rounded(record.hotspot.tissue_mm2);
        self.mpp = rounded(record.mpp.mpp());
        self.threshold = Some(record.settings.threshold);
        self.model = Some(record.model);
        self.warning = record.warning;
    }

    fn add_regions(&mut self, record: RegionRecord) {
        self.mpp = self.mpp.or(record.mpp.and_then(|scale| rounded(scale.mpp())));
        self.verdict = record.verdict;
        self.positive_share = rounded(record.positive_share);
        self.positive_mm2 = record.positive_mm2.and_then(rounded);
        self.region_model = Some(record.model);
        self.warning = self.warning.take().or(record.warning);
    }

    /// A spreadsheet would run text that starts like a formula.
    fn for_spreadsheets(mut self) -> Self {
        let optional = [&mut self.model, &mut self.verdict, &mut self.region_model, &mut self.warning, &mut self.error];
        for text in optional.into_iter().flatten().chain([&mut self.image, &mut self.folder, &mut self.path]) {
            if text.trim_start().starts_with(['=', '+', '-', '@']) {
                text.insert(0, '\'');
            }
        }
        self
    }
}

/// Fails if the folder has a `summary.csv` or `index.html` of somebody's own, which a merge would replace.
pub fn check_results_folder(results: &Path) -> Result<()> {
    for (name, sign) in [(SUMMARY, "image,folder,status,"), (INDEX, "Made by whyslide")] {
        let path = results.join(name);
        let is_foreign = std::fs::read(&path)
            .is_ok_and(|bytes| !bytes.is_empty() && !String::from_utf8_lossy(&bytes).contains(sign));
        ensure!(
            !is_foreign,
            "{} is not as whyslide wrote it, and would be replaced: move it, or use another folder",
            path.display()
        );
    }
    Ok(())
}

/// Rebuilds `summary.csv` and `index.html` from the inputs' folders.
pub fn merge(results: &Path) -> Result<Vec<Row>> {
    check_results_folder(results)?;
    let folders = ImageFolder::all(results, Job::Regions)?;
    ensure!(!folders.is_empty(), "{} holds no results", results.display());
    let rows: Vec<Row> = folders.par_iter().map(Row::of).collect();
    let mut table = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| table.serialize(row.clone().for_spreadsheets()))?;
    write_whole(&results.join(SUMMARY), table.into_inner()?)?;
    let region_pages: Vec<_> = folders
        .iter()
        .map(|folder| folder.report().file_name().map(|name| name.to_string_lossy().into_owned()))
        .collect();
    write_whole(&results.join(INDEX), render("index.html", context!(rows, region_pages))?)?;
    Ok(rows)
}

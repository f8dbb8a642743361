//! The rows of `summary.csv` and `annotations.csv`, and what must be said of the table as a whole.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde::Serialize;

use super::entry::{Entry, MitosisResult};
use crate::{image::path_text, record::Record, regions::RegionRecord, review::ReviewCounts};

const FROM_0_3: &str = "the counts with no version were made by whyslide 0.3.0, which misread JPEG 2000 slides, files with several scenes and regions with holes: count them again";
const NOT_EXPLAINED: &str = "its report is not written yet: the run is still going, or was stopped";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowStatus {
    /// The row has a result.
    Ok,
    /// The row has a result, but its image or region has changed since.
    Stale,
    /// No run has reached it yet.
    #[default]
    Pending,
    /// Its result is being replaced, so the row shows none.
    Updating,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub image: String,
    pub folder: String,
    pub status: RowStatus,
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
    /// This and the others named after the review are empty until somebody reviews the image.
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
    pub precision: Option<&'static str>,
    pub version: Option<String>,
    /// The file of outlines that limited the count.
    pub region: Option<String>,
    /// Of the model's calls.
    pub atypical: Option<usize>,
}

fn rounded(value: f64) -> Option<f64> {
    Some((value * 1e4).round() / 1e4).filter(|value| value.is_finite())
}

impl Row {
    fn of(entry: &Entry, is_updating: bool) -> Self {
        let mut row = Self {
            image: entry.name.clone(),
            folder: entry.folder.name(),
            path: path_text(&entry.input),
            ..Self::default()
        };
        if is_updating || entry.is_being_replaced {
            return Self { status: RowStatus::Updating, ..row };
        }
        if let Some(change) = entry.stale {
            row.warn(change);
        }
        if entry.has_stale_map {
            row.warn("the image's file has changed since its regions were mapped: map it again");
        }
        if let Some(result) = &entry.mitoses {
            row.add_mitoses(result);
            if !entry.has_report {
                row.warn(NOT_EXPLAINED);
            }
        }
        if let Some(record) = &entry.regions {
            row.add_regions(record);
        }
        if let Some(review) = &entry.review {
            row.add_review(&review.counts);
        }
        row.error = entry.failure.clone().or(entry.failed_attempt.clone());
        row.status = match entry {
            Entry { failure: Some(_), .. } => RowStatus::Failed,
            Entry { mitoses: None, regions: None, .. } => RowStatus::Pending,
            Entry { stale: Some(_), .. } | Entry { has_stale_map: true, .. } => RowStatus::Stale,
            _ => RowStatus::Ok,
        };
        row
    }

    fn warn(&mut self, warning: &str) {
        self.warning = Some(match self.warning.take() {
            Some(earlier) if earlier.contains(warning) => earlier,
            Some(earlier) => format!("{earlier}; {warning}"),
            None => warning.into(),
        });
    }

    fn add_mitoses(&mut self, MitosisResult { record, mitoses, candidates, atypical, .. }: &MitosisResult) {
        self.mitoses = Some(*mitoses);
        self.atypical = *atypical;
        self.borderline = Some(candidates - mitoses);
        self.tissue_mm2 = rounded(record.tissue_mm2);
        self.mitoses_per_mm2 = rounded(*mitoses as f64 / record.tissue_mm2);
        self.reviewed = Some(false);
        self.hotspot_per_mm2 = rounded(record.hotspot.count as f64 / record.hotspot.tissue_mm2);
        self.hotspot_count = Some(record.hotspot.count);
        self.hotspot_area_mm2 = rounded(record.hotspot.area_mm2);
        self.hotspot_tissue_mm2 = rounded(record.hotspot.tissue_mm2);
        self.mpp = rounded(record.image.mpp.mpp());
        self.threshold = Some(record.settings.threshold);
        self.model = Some(record.model.clone());
        self.region.clone_from(&record.region);
        self.precision = Some(record.precision.name());
        self.version.clone_from(&record.version);
        if let Some(warning) = &record.warning {
            self.warn(warning);
        }
    }

    fn add_review(&mut self, counts: &ReviewCounts) {
        let ReviewCounts { whole, hotspot, .. } = counts;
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
        self.reviewed_hotspot_overtaken = Some(counts.overtaken_by.is_some());
        self.reviewed_in_region = Some(counts.in_region);
        self.reviewed_threshold = Some(counts.threshold);
        self.reviewers = Some(Vec::from_iter(counts.reviewers.iter().cloned()).join(", "));
    }

    fn add_regions(&mut self, record: &RegionRecord) {
        self.mpp = self.mpp.or(record.image.mpp.and_then(|scale| rounded(scale.mpp())));
        self.verdict.clone_from(&record.verdict);
        self.positive_share = rounded(record.positive_share);
        self.positive_mm2 = record.positive_mm2.and_then(rounded);
        self.region_model = Some(record.model.clone());
        if self.model.is_none() {
            self.version.clone_from(&record.version);
        }
        if let Some(warning) = &record.warning {
            self.warn(warning);
        }
    }
}

/// One named outline or TMA core.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AnnotationRow {
    pub image: String,
    pub folder: String,
    pub annotation: String,
    pub class: Option<String>,
    pub status: RowStatus,
    pub mitoses: usize,
    pub tissue_mm2: Option<f64>,
    pub mitoses_per_mm2: Option<f64>,
    pub hotspot_count: usize,
    pub hotspot_tissue_mm2: Option<f64>,
    pub reviewed_mitoses: Option<usize>,
    pub reviewed_tissue_mm2: Option<f64>,
    pub reviewed_mitoses_per_mm2: Option<f64>,
    pub reviewed_hotspot_count: Option<usize>,
}

impl AnnotationRow {
    fn all_of(entry: &Entry, row: &Row) -> Vec<Self> {
        let Some(result) = entry.mitoses.as_ref().filter(|_| row.mitoses.is_some()) else { return Vec::new() };
        let rows = result.record.annotations.iter().enumerate().map(|(index, annotation)| {
            let model = &annotation.totals;
            let reviewed = entry.review.as_ref().and_then(|review| Some(&review.annotations.get(index)?.totals));
            Self {
                image: row.image.clone(),
                folder: row.folder.clone(),
                annotation: annotation.name.clone(),
                class: annotation.class.clone(),
                status: row.status,
                mitoses: model.mitoses,
                tissue_mm2: rounded(model.tissue_mm2),
                mitoses_per_mm2: rounded(model.mitoses as f64 / model.tissue_mm2),
                hotspot_count: model.hotspot.count,
                hotspot_tissue_mm2: rounded(model.hotspot.tissue_mm2),
                reviewed_mitoses: reviewed.map(|totals| totals.mitoses),
                reviewed_tissue_mm2: reviewed.and_then(|totals| rounded(totals.tissue_mm2)),
                reviewed_mitoses_per_mm2: reviewed
                    .and_then(|totals| rounded(totals.mitoses as f64 / totals.tissue_mm2)),
                reviewed_hotspot_count: reviewed.map(|totals| totals.hotspot.count),
            }
        });
        rows.collect()
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    /// One for each entry.
    pub rows: Vec<Row>,
    pub annotations: Vec<AnnotationRow>,
    /// Why the rows should not be compared with each other.
    pub warnings: Vec<String>,
}

impl Summary {
    /// The entries that pass `is_updating` are about to be replaced.
    pub fn new(entries: &[Arc<Entry>], is_updating: impl Fn(&Entry) -> bool) -> Self {
        let mut rows: Vec<Row> = entries.iter().map(|entry| Row::of(entry, is_updating(entry))).collect();
        warn_of_parted_reviews(entries, &mut rows);
        mark_left_behind(entries, &mut rows);
        let annotations = entries.iter().zip(&rows).flat_map(|(entry, row)| AnnotationRow::all_of(entry, row));
        let annotations = annotations.collect();
        let mut warnings = mixtures(entries);
        // Only 0.3.0 recorded no version.
        if rows.iter().any(|row| row.mitoses.is_some() && row.version.is_none()) {
            warnings.push(FROM_0_3.into());
        }
        Self { rows, annotations, warnings }
    }
}

/// A slide that took over another's name has a row under both names, and must not be counted twice.
fn mark_left_behind(entries: &[Arc<Entry>], rows: &mut [Row]) {
    let present = entries.iter().filter(|entry| !entry.is_input_gone && entry.stale.is_none());
    let present: HashMap<_, _> = present.filter_map(|entry| Some((entry.fingerprint()?, &entry.folder))).collect();
    for (entry, row) in
        entries.iter().zip(rows).filter(|(entry, row)| entry.is_input_gone && row.status == RowStatus::Ok)
    {
        if let Some(twin) = entry.fingerprint().and_then(|fingerprint| present.get(fingerprint)) {
            row.status = RowStatus::Stale;
            row.warn(&format!(
                "its file is gone, and {} is the same image: delete this folder if it was renamed",
                twin.name()
            ));
        }
    }
}

/// Each copy of an image has a review of its own, which is easy to miss.
fn warn_of_parted_reviews(entries: &[Arc<Entry>], rows: &mut [Row]) {
    let mut last_reviewed: HashMap<&str, &Entry> = HashMap::new();
    let changed = |entry: &Entry| entry.review.as_ref().and_then(|review| review.counts.changed);
    for entry in entries.iter().filter(|entry| entry.review.is_some()) {
        let known = last_reviewed.entry(entry.fingerprint().unwrap_or_default()).or_insert(entry);
        if changed(entry) > changed(known) {
            *known = entry;
        }
    }
    let decisions =
        |entry: &Entry| entry.review.as_ref().map(|review| (review.counts.changed, review.counts.whole.checked));
    for (entry, row) in entries.iter().zip(rows).filter(|(_, row)| row.mitoses.is_some()) {
        if let Some(twin) = entry.fingerprint().and_then(|fingerprint| last_reviewed.get(fingerprint))
            && decisions(twin) != decisions(entry)
        {
            row.warn(&format!("it is the same image as {}, whose review has other decisions", twin.folder.name()));
        }
    }
}

fn mixtures(entries: &[Arc<Entry>]) -> Vec<String> {
    let counts = || entries.iter().filter_map(|entry| entry.mitoses.as_ref()).map(|result| &result.record);
    let maps = || entries.iter().filter_map(|entry| entry.regions.as_ref());
    let distinct = |value: fn(&Record) -> String| counts().map(value).collect::<BTreeSet<_>>();
    let kinds = [
        ("models", distinct(|record| record.model.chars().take(12).collect())),
        ("thresholds", distinct(|record| record.settings.threshold.to_string())),
        ("hotspot areas", distinct(|record| format!("{} mm²", record.settings.area_mm2))),
        ("precisions", distinct(|record| record.precision.name().into())),
        ("versions of whyslide", distinct(|record| record.version.clone().unwrap_or("0.3.0".into()))),
        ("region models", maps().map(|record| record.model.chars().take(12).collect()).collect()),
        ("region thresholds", maps().map(|record| record.settings.rule.threshold.to_string()).collect()),
    ];
    let mixed = kinds.into_iter().filter(|(_, values)| values.len() > 1);
    let warning = |(kind, values)| {
        format!("the table mixes {kind} ({}), so its rows cannot be compared", Vec::from_iter(values).join(", "))
    };
    mixed.map(warning).collect()
}

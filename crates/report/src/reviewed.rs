//! `reviewed.csv`, `.geojson`, `.html` and `.json`: the counts after review, beside the model's own files.

use anyhow::Result;
use jiff::Timestamp;
use minijinja::context;
use rayon::prelude::*;
use serde::Serialize;
use whyslide_dataset::Label;
use whyslide_results::{
    ImageFolder, Status, check_is_ours,
    names::REVIEWED_COUNTS,
    review::{Cell, ReviewState, ReviewedFile, SlideReview, polygon},
};
use whyslide_slide::Slide;
use whyslide_store::write_whole;

use crate::{
    page::{PAGE_SIGN, data_url, dots, render},
    qupath::{self, Class, HOTSPOT, MITOSIS, rectangle, square},
    spreadsheet::as_text,
};

const COLUMNS: &str = "x,y,score,model_call,counted,in_hotspot,status,decision,reviewer,time,note\n";
const SHARE: &str = "share reviewed";
const MOST_PICTURES: usize = 400;
const UNREVIEWED: Class = Class { name: "Mitosis (unreviewed)", colour: [86, 180, 233], ..MITOSIS };
const REJECTED: Class = Class { name: "Non-mitosis", colour: [213, 94, 0], ..MITOSIS };
const REGION: Class = Class { name: "Counted region", colour: [0, 158, 115], ..HOTSPOT };
const SEARCHED: Class = Class { name: "Searched", colour: [240, 228, 66], ..HOTSPOT };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Export {
    Csv,
    GeoJson,
    Report,
}

impl Export {
    pub const ALL: [Self; 3] = [Self::Csv, Self::GeoJson, Self::Report];

    pub fn file_name(self) -> &'static str {
        ["reviewed.csv", "reviewed.geojson", "reviewed.html"][self as usize]
    }

    /// Words that tell it from a file of somebody's own with that name.
    fn sign(self) -> &'static str {
        [COLUMNS, SHARE, PAGE_SIGN][self as usize]
    }

    /// The file's contents. Without the slide, the report lacks the pictures that the results did not keep.
    pub fn of(self, review: &SlideReview, state: &ReviewState, slide: Option<&Slide>) -> Result<Vec<u8>> {
        match self {
            Self::Csv => csv(review, state),
            Self::GeoJson => geojson(review, state),
            Self::Report => report(review, state, slide).map(String::into_bytes),
        }
    }
}

/// Writes the `reviewed.*` files of a folder that has a review.
pub fn refresh_exports(folder: &ImageFolder) -> Result<()> {
    let Some(stamp) = ReviewedFile::stamp_for(folder)? else { return Ok(()) };
    Export::ALL.iter().try_for_each(|export| check_is_ours(&folder.file(export.file_name()), export.sign()))?;
    check_is_ours(&folder.file(REVIEWED_COUNTS), "share_reviewed")?;
    let review = SlideReview::open(folder)?;
    let state = review.state()?;
    // A slide that cannot be read costs some pictures, and should not cost the counts.
    let slide = review.open_slide().ok().flatten();
    let files = Export::ALL.map(|export| export.of(&review, &state, slide.as_ref()));
    let counts = serde_json::to_vec_pretty(&review.reviewed_file(&state, stamp.clone())?)?;
    // Only the writing keeps decisions waiting. If one came meanwhile, its own export follows.
    let _lock = folder.lock()?;
    if ReviewedFile::stamp_for(folder)? != Some(stamp) {
        return Ok(());
    }
    for (export, bytes) in Export::ALL.into_iter().zip(files) {
        write_whole(&folder.file(export.file_name()), bytes?)?;
    }
    write_whole(&folder.file(REVIEWED_COUNTS), counts)
}

#[derive(Serialize)]
struct Line {
    x: f64,
    y: f64,
    score: Option<f32>,
    model_call: u8,
    counted: u8,
    in_hotspot: u8,
    status: Status,
    decision: Option<Label>,
    reviewer: Option<String>,
    time: Option<Timestamp>,
    note: String,
}

/// The cells that the model called, that count, or that a person marked.
fn csv(review: &SlideReview, state: &ReviewState) -> Result<Vec<u8>> {
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::from(COLUMNS));
    for cell @ Cell { figure, status, .. } in &state.cells {
        let mark = state.mark(cell);
        let is_called = figure.is_called(review.findings.record.settings.threshold);
        if !is_called && !status.is_counted() && mark.is_none() {
            continue;
        }
        table.serialize(Line {
            x: figure.at.x,
            y: figure.at.y,
            score: figure.score,
            model_call: is_called.into(),
            counted: status.is_counted().into(),
            in_hotspot: (*status != Status::Outside && state.counts.window.contains(figure.at)).into(),
            status: *status,
            decision: figure.label,
            reviewer: mark.and_then(|mark| mark.who.as_deref()).map(as_text),
            time: mark.and_then(|mark| mark.when),
            note: mark.map(|mark| as_text(&mark.note)).unwrap_or_default(),
        })?;
    }
    Ok(table.into_inner()?)
}

fn geojson(review: &SlideReview, state: &ReviewState) -> Result<Vec<u8>> {
    let scale = review.findings.record.image.mpp;
    let offset = review.findings.record.offset;
    let counts = &state.counts;
    let figures = state.cells.iter().filter_map(|Cell { figure, status, .. }| {
        let class = match status {
            Status::Accepted => MITOSIS,
            Status::Called => UNREVIEWED,
            Status::Rejected => REJECTED,
            Status::Borderline | Status::Outside => return None,
        };
        Some(class.feature(&square(figure.at, scale), offset, &[("score", figure.score.map(f64::from))]))
    });
    let measurements = [
        ("model count", counts.hotspot.model as f64),
        ("reviewed count", counts.hotspot.reviewed as f64),
        (SHARE, counts.hotspot.share_reviewed),
        ("area mm2", scale.area_mm2(counts.window.width * counts.window.height)),
        ("tissue mm2", counts.hotspot.tissue_mm2),
    ];
    let window = HOTSPOT.feature(&rectangle(counts.window), offset, &measurements.map(|(name, is)| (name, Some(is))));
    let regions = state.review.regions.iter().map(|outline| REGION.feature(&polygon(outline), offset, &[]));
    let searched = state.review.searched.iter().map(|outline| SEARCHED.feature(&polygon(outline), offset, &[]));
    qupath::encode(figures.chain([window]).chain(regions).chain(searched))
}

fn report(review: &SlideReview, state: &ReviewState, slide: Option<&Slide>) -> Result<String> {
    let record = &review.findings.record;
    let in_hotspot = |cell: &Cell| state.counts.window.contains(cell.figure.at);
    let is_shown = |cell: &&Cell| {
        cell.status != Status::Outside && (state.mark(cell).is_some() || cell.status.is_counted() && in_hotspot(cell))
    };
    let mut shown: Vec<&Cell> = state.cells.iter().filter(is_shown).collect();
    shown.sort_by_key(|cell| (!in_hotspot(cell), !cell.status.is_counted(), cell.figure.label.is_none()));
    let left_out = shown.drain(shown.len().min(MOST_PICTURES)..).len();
    let figure = |cell: &&Cell| {
        context! {
            at => cell.figure.at,
            score => cell.figure.score,
            state => cell.status,
            // A damaged tile of the slide should not cost the counts.
            picture => review.picture(cell.figure.at, slide).ok().flatten().as_ref().map(data_url),
            mark => state.mark(cell),
            in_hotspot => in_hotspot(cell),
        }
    };
    let dots_of = |status| {
        let cells = state.cells.iter().filter(|cell| cell.status == status);
        dots(cells.map(|cell| cell.figure.at), record.image.mpp)
    };
    let values = context! {
        record, left_out,
        counts => state.counts,
        figures => shown.par_iter().map(figure).collect::<Vec<_>>(),
        overview => data_url(&review.findings.overview),
        regions => state.review.regions,
        dots => context! {
            called => dots_of(Status::Called),
            accepted => dots_of(Status::Accepted),
            rejected => dots_of(Status::Rejected),
        },
    };
    render("reviewed.html", values)
}

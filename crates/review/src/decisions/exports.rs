//! `reviewed.csv`, `.geojson`, `.html` and `.json`: the counts after review, beside the model's own files.

use anyhow::Result;
use jiff::Timestamp;
use minijinja::context;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_slide::Slide;
use whyslide_store::{fingerprint, write_whole};

use super::{
    Cell, Specimen, Standing, State, Tally,
    log::{lock, polygon},
};
use crate::{
    Identity, ImageFolder, Job,
    folder::{FORMAT, REVIEW, read_versioned},
    mitoses::exports::{HOTSPOT, MITOSIS, square},
    page::{PAGE_SIGN, data_url, dots, render},
    qupath::{self, Class, rectangle},
    summary::{as_text, check_is_ours},
};

const COUNTS: &str = "reviewed.json";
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
}

#[derive(Serialize, Deserialize)]
struct Counts {
    format: u32,
    /// Of the decisions and the run that the exports were made from.
    stamp: String,
    #[serde(flatten)]
    tally: Tally,
}

/// `None` where there is no review of finished results.
fn stamp(folder: &ImageFolder) -> Result<Option<String>> {
    let folder = folder.for_job(Job::Mitoses);
    if !folder.has_review() || !folder.is_finished() {
        return Ok(None);
    }
    let [review, run] = [folder.file(REVIEW), folder.own_file("state")].map(|path| whyslide_store::read(&path));
    Ok(Some(fingerprint([&review?[..], &run?[..]])))
}

/// The tally on disk, if the exports are all there and of this stamp.
fn exported(folder: &ImageFolder, stamp: &str) -> Option<Tally> {
    let counts: Counts = read_versioned(&folder.file(COUNTS), FORMAT).ok()?;
    let is_whole = Export::ALL.iter().all(|export| folder.file(export.file_name()).exists());
    (counts.stamp == stamp && is_whole).then_some(counts.tally)
}

pub fn has_stale_exports(folder: &ImageFolder) -> bool {
    stamp(folder).is_ok_and(|stamp| stamp.is_some_and(|stamp| exported(folder, &stamp).is_none()))
}

/// The present tally, if anybody has reviewed anything. Writes nothing.
pub(crate) fn tally(folder: &ImageFolder) -> Result<Option<Tally>> {
    let Some(stamp) = stamp(folder)? else { return Ok(None) };
    let afresh = || {
        let specimen = Specimen::open(&folder.for_job(Job::Mitoses))?;
        anyhow::Ok(specimen.standing(specimen.review()?)?.tally)
    };
    Ok(Some(exported(folder, &stamp).map_or_else(afresh, Ok)?).filter(|tally| tally.changed.is_some()))
}

pub(crate) fn refresh_exports(folder: &ImageFolder) -> Result<()> {
    let Some(stamp) = stamp(folder)?.filter(|stamp| exported(folder, stamp).is_none()) else { return Ok(()) };
    Export::ALL.iter().try_for_each(|export| check_is_ours(&folder.file(export.file_name()), export.sign()))?;
    check_is_ours(&folder.file(COUNTS), "share_reviewed")?;
    let specimen = Specimen::open(&folder.for_job(Job::Mitoses))?;
    let (standing, identity) = (specimen.standing(specimen.review()?)?, Identity::of(folder)?);
    let slide = identity.locate(folder).and_then(|path| identity.open(&path).ok());
    let files = Export::ALL.map(|export| specimen.export(export, &standing, slide.as_ref()));
    // Only the writing keeps decisions waiting. If one came meanwhile, its own export follows.
    let _lock = lock(folder)?;
    if self::stamp(folder)?.as_ref() != Some(&stamp) {
        return Ok(());
    }
    for (export, bytes) in Export::ALL.into_iter().zip(files) {
        write_whole(&folder.file(export.file_name()), bytes?)?;
    }
    write_whole(
        &folder.file(COUNTS),
        serde_json::to_vec_pretty(&Counts { format: FORMAT, stamp, tally: standing.tally })?,
    )
}

#[derive(Serialize)]
struct Line {
    x: f64,
    y: f64,
    score: Option<f32>,
    model_call: u8,
    counted: u8,
    in_hotspot: u8,
    status: State,
    decision: Option<Label>,
    reviewer: Option<String>,
    time: Option<Timestamp>,
    note: String,
}

impl Specimen {
    /// Without the slide, the report lacks the pictures that the results did not keep.
    pub fn export(&self, export: Export, standing: &Standing, slide: Option<&Slide>) -> Result<Vec<u8>> {
        match export {
            Export::Csv => self.csv(standing),
            Export::GeoJson => self.geojson(standing),
            Export::Report => self.report(standing, slide).map(String::into_bytes),
        }
    }

    /// The cells that the model called, that count, or that a person marked.
    fn notable<'a>(&self, standing: &'a Standing) -> impl Iterator<Item = &'a Cell> + use<'a> {
        let threshold = self.findings.record.settings.threshold;
        standing
            .cells
            .iter()
            .filter(move |cell| cell.reaches(threshold) || cell.counts() || standing.mark(cell).is_some())
    }

    fn csv(&self, standing: &Standing) -> Result<Vec<u8>> {
        let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::from(COLUMNS));
        for cell in self.notable(standing) {
            let mark = standing.mark(cell);
            table.serialize(Line {
                x: cell.at.x,
                y: cell.at.y,
                score: cell.score,
                model_call: cell.reaches(self.findings.record.settings.threshold).into(),
                counted: cell.counts().into(),
                in_hotspot: (cell.state != State::Outside && standing.tally.window.contains(cell.at)).into(),
                status: cell.state,
                decision: cell.label,
                reviewer: mark.and_then(|mark| mark.who.as_deref()).map(as_text),
                time: mark.and_then(|mark| mark.when),
                note: mark.map(|mark| as_text(&mark.note)).unwrap_or_default(),
            })?;
        }
        Ok(table.into_inner()?)
    }

    fn geojson(&self, Standing { cells, tally, review, .. }: &Standing) -> Result<Vec<u8>> {
        let (scale, offset) = (self.findings.record.mpp, self.findings.record.offset);
        let figures = cells.iter().filter_map(|cell| {
            let class = match cell.state {
                State::Accepted => MITOSIS,
                State::Called => UNREVIEWED,
                State::Rejected => REJECTED,
                State::Borderline | State::Outside => return None,
            };
            Some(class.feature(&square(cell.at, scale), offset, &[("score", cell.score.map(f64::from))]))
        });
        let measurements = [
            ("model count", tally.hotspot.model as f64),
            ("reviewed count", tally.hotspot.reviewed as f64),
            (SHARE, tally.hotspot.share_reviewed),
            ("area mm2", scale.area_mm2(tally.window.width * tally.window.height)),
            ("tissue mm2", tally.hotspot.tissue_mm2),
        ];
        let window =
            HOTSPOT.feature(&rectangle(tally.window), offset, &measurements.map(|(name, is)| (name, Some(is))));
        let regions = review.regions.iter().map(|outline| REGION.feature(&polygon(outline), offset, &[]));
        let searched = review.searched.iter().map(|outline| SEARCHED.feature(&polygon(outline), offset, &[]));
        qupath::encode(figures.chain([window]).chain(regions).chain(searched))
    }

    fn report(&self, standing: &Standing, slide: Option<&Slide>) -> Result<String> {
        let (record, Standing { tally, review, cells, .. }) = (&self.findings.record, standing);
        let in_hotspot = |cell: &Cell| tally.window.contains(cell.at);
        let is_shown = |cell: &&Cell| {
            cell.state != State::Outside && (standing.mark(cell).is_some() || cell.counts() && in_hotspot(cell))
        };
        let mut shown: Vec<&Cell> = cells.iter().filter(is_shown).collect();
        shown.sort_by_key(|cell| (!in_hotspot(cell), !cell.counts(), cell.label.is_none()));
        let left_out = shown.drain(shown.len().min(MOST_PICTURES)..).len();
        let figure = |cell: &&Cell| {
            // A damaged tile of the slide should not cost the counts.
            let picture = self.picture(cell.at, slide).ok().flatten().as_ref().map(data_url);
            let (mark, in_hotspot) = (standing.mark(cell), in_hotspot(cell));
            context!(at => cell.at, score => cell.score, state => cell.state, picture, mark, in_hotspot)
        };
        let dots_of = |state| dots(cells.iter().filter(|cell| cell.state == state).map(|cell| cell.at), record.mpp);
        let values = context! {
            record, tally, left_out,
            figures => shown.par_iter().map(figure).collect::<Vec<_>>(),
            overview => data_url(&self.findings.overview),
            regions => review.regions,
            dots => context! {
                called => dots_of(State::Called),
                accepted => dots_of(State::Accepted),
                rejected => dots_of(State::Rejected),
            },
        };
        render("reviewed.html", values)
    }
}

//! Reviews as a dataset.
//!
//! The images hold only what a person has looked at: the areas marked as searched, which are exhaustive, and the
//! picture of each other decided figure, which is not. All else in them is turned to glass.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use whyslide_dataset::Label;
use whyslide_job::bounded_map;
use whyslide_predictions::Window;
use whyslide_report::as_text;
use whyslide_results::{
    Catalogue, Entry, Figure, ImageFolder, PICTURE_PIXEL, PICTURE_SIDE,
    review::{ReviewState, SlideReview, union},
};
use whyslide_slide::{GLASS, Microns, Point, Region, RgbImage, Slide, View, encode_png};
use whyslide_store::write_whole;

use crate::mitosis::Explaining;

/// The side of the pieces that searched areas are cut into, in pixels.
const FIELD: u32 = 2048;
/// A piece narrower than this shows no whole cell.
const SLIVER: u32 = 32;
/// The radius that is blanked around a cell that may be a mitosis and gets no mark.
const BLANKED: Microns = Microns(7.);

#[derive(Debug, Default, Serialize)]
pub struct ExportedDataset {
    /// Pieces of searched areas.
    pub fields: usize,
    /// Pictures of single figures.
    pub crops: usize,
    pub mitoses: usize,
    pub non_mitoses: usize,
    /// The reviews that were left out, each with the reason.
    pub failed: Vec<String>,
}

/// One image of the dataset.
struct Piece {
    name: String,
    is_field: bool,
    narrowest: u32,
    case: String,
    mpp: f64,
    marks: Vec<(Point, Label)>,
}

/// Writes a new folder with `images.csv`, `points.csv` and their images.
pub fn export_dataset(results: &Path, output: &Path) -> Result<ExportedDataset> {
    let is_free = !output.exists() || fs::read_dir(output).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists and is not an empty folder, so it will not be replaced", output.display());
    let catalogue = Catalogue::new(results);
    Explaining::finish_curation(&catalogue, &())?;
    let entries = catalogue.entries()?;
    let beside = std::path::absolute(output)?.with_file_name("");
    let draft = fs::create_dir_all(&beside).and_then(|()| tempfile::TempDir::with_prefix_in(".draft", &beside));
    let draft = draft.with_context(|| format!("cannot write {}", output.display()))?;
    // Made as any new folder is, so that it gets the user's usual permissions.
    let dataset = draft.path().join("dataset");

    let mut pieces = Vec::new();
    let mut exported = ExportedDataset::default();
    for (number, folder) in (1..).zip(latest_reviews(&entries)) {
        let cut = || {
            let review = SlideReview::open(folder)?;
            let state = review.state()?;
            if !state.counts.pinned {
                return Ok(Vec::new());
            }
            let slide = review.open_slide()?.context("its slide has moved: point to it in the viewer")?;
            Cutter { state: &state, slide: &slide, dataset: &dataset, case: &folder.name(), number }.pieces()
        };
        match cut() {
            Ok(more) => pieces.extend(more),
            Err(error) => exported.failed.push(format!("{}: {error:#}", folder.name())),
        }
    }
    let reasons = exported.failed.iter().map(|reason| format!("; {reason}")).collect::<String>();
    ensure!(!pieces.is_empty(), "{} has no reviewed figure to teach{reasons}", results.display());

    // Training mines its negatives from a dataset only if that starts with a whole field.
    pieces.sort_by_key(|piece| (!piece.is_field, Reverse(piece.narrowest)));
    let [mut images, mut points] =
        ["image,case,mpp,exhaustive\n", "image,x,y,label\n"].map(|top| csv::Writer::from_writer(Vec::from(top)));
    for Piece { name, is_field, case, mpp, marks, .. } in &pieces {
        images.serialize((name, as_text(case), mpp, u8::from(*is_field)))?;
        *if *is_field { &mut exported.fields } else { &mut exported.crops } += 1;
        for (at, label) in marks {
            points.serialize((name, format!("{:.1}", at.x), format!("{:.1}", at.y), label))?;
            *if *label == Label::Mitosis { &mut exported.mitoses } else { &mut exported.non_mitoses } += 1;
        }
    }
    write_whole(&dataset.join("images.csv"), images.into_inner()?)?;
    write_whole(&dataset.join("points.csv"), points.into_inner()?)?;
    fs::rename(dataset, output).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(exported)
}

/// The folders that have a review. Of copies of one image, which share most decisions, only the last changed counts.
fn latest_reviews(entries: &[Arc<Entry>]) -> Vec<&ImageFolder> {
    let mut reviewed: Vec<_> = entries.iter().filter(|entry| entry.folder.has_review()).collect();
    reviewed.sort_by_key(|entry| {
        Reverse(entry.review.as_ref().map(|review| (review.counts.changed, review.counts.whole.checked)))
    });
    let mut seen = HashSet::new();
    reviewed.retain(|entry| entry.fingerprint().is_none_or(|image| seen.insert(image)));
    reviewed.sort_by_key(|entry| entry.folder.name());
    reviewed.into_iter().map(|entry| &entry.folder).collect()
}

struct Cutter<'a> {
    state: &'a ReviewState,
    slide: &'a Slide,
    dataset: &'a Path,
    case: &'a str,
    /// Tells this slide's files from the others'.
    number: usize,
}

impl Cutter<'_> {
    fn pieces(&self) -> Result<Vec<Piece>> {
        let searched = union(&self.state.review.searched);
        let mut pieces: Vec<Piece> =
            bounded_map(&self.fields(), |&view| self.cut(view, Some(&searched)))?.into_iter().flatten().collect();
        let is_apart = |cell: &Figure| cell.label.is_some() && !searched.contains(cell.at);
        let around = |cell: Figure| self.slide.around(cell.at, PICTURE_PIXEL, PICTURE_SIDE);
        let crops: Vec<View> = self.state.cells.iter().map(|cell| cell.figure).filter(is_apart).map(around).collect();
        pieces.extend(bounded_map(&crops, |&view| self.cut(view, None))?.into_iter().flatten());
        Ok(pieces)
    }

    /// The parts of a grid over the slide that searched areas touch, each cut down to them.
    fn fields(&self) -> Vec<View> {
        let scale = self.slide.scale();
        let whole = self.slide.whole(Microns(scale.mpp()));
        let in_view = |at: Point| {
            let at = self.slide.nearest(at);
            [(at.x * scale.x, whole.width), (at.y * scale.y, whole.height)]
                .map(|(microns, most)| ((microns / whole.pixel.0).round() as u32).min(most))
        };
        let bounds = self.state.review.searched.chunks(1).filter_map(|outline| union(outline).bounds);
        let boxes: Vec<[[u32; 2]; 2]> = bounds.map(|corners| corners.map(in_view)).collect();
        let squares_of = |&[from, to]: &[[u32; 2]; 2]| {
            let along = move |axis: usize| from[axis] / FIELD..to[axis].div_ceil(FIELD);
            along(1).flat_map(move |row| along(0).map(move |column| [column, row]))
        };
        let cut_down = |square: [u32; 2]| {
            let clip = |corner: [u32; 2]| {
                [0, 1].map(|axis| corner[axis].clamp(square[axis] * FIELD, (square[axis] + 1) * FIELD))
            };
            let parts =
                boxes.iter().map(|corners| corners.map(clip)).filter(|[from, to]| from[0] < to[0] && from[1] < to[1]);
            let [from, to] =
                parts.reduce(|[a, b], [c, d]| [[a[0].min(c[0]), a[1].min(c[1])], [b[0].max(d[0]), b[1].max(d[1])]])?;
            Some(self.slide.part(whole, (from[0], from[1]), (to[0] - from[0], to[1] - from[1])))
        };
        boxes.iter().flat_map(squares_of).collect::<BTreeSet<_>>().into_iter().filter_map(cut_down).collect()
    }

    /// Writes the view, less what lies outside `searched`. `None` if that leaves nothing.
    fn cut(&self, view: View, searched: Option<&Region>) -> Result<Option<Piece>> {
        let scale = self.slide.scale();
        let [from, to] = self.slide.corners(view);
        let frame = |margin: Microns| {
            let (near, far) =
                (scale.shifted(from, Microns(-margin.0), Microns(-margin.0)), scale.shifted(to, margin, margin));
            Window { x: near.x, y: near.y, width: far.x - near.x, height: far.y - near.y }
        };
        let [inner, outer] = [Microns(0.), BLANKED].map(frame);
        let mut marks = Vec::new();
        let mut doubtful = Vec::new();
        for cell in self.state.cells.iter().map(|cell| cell.figure).filter(|cell| outer.contains(cell.at)) {
            let is_searched = searched.is_some_and(|region| region.contains(cell.at));
            let is_shown = inner.contains(cell.at) && (is_searched || searched.is_none());
            let along = |pixels: f64, mpp: f64, most: u32| (pixels * mpp / view.pixel.0).min(most.into());
            let place = Point {
                x: along(cell.at.x - from.x, scale.x, view.width),
                y: along(cell.at.y - from.y, scale.y, view.height),
            };
            match cell.label {
                Some(label) if is_shown => marks.push((place, label)),
                Some(Label::NonMitosis) => {}
                // Whoever searched the area passed this one over, as the model did.
                None if is_searched && !cell.is_called(self.state.counts.threshold) => {}
                // A mitosis cut by the edge, or a figure that nobody has decided.
                Some(Label::Mitosis) | None => doubtful.push(cell.at),
            }
        }
        let is_known = |x: u32, y: u32| {
            let [across, down] = [x, y].map(|pixels| Microns((f64::from(pixels) + 0.5) * view.pixel.0));
            let at = scale.shifted(from, across, down);
            searched.is_none_or(|region| region.contains(at))
                && doubtful.iter().all(|&cell| scale.distance(cell, at) > BLANKED)
        };
        let mut pixels = self.slide.read(view)?;
        let narrowest = view.width.min(view.height);
        if blank_unless(&mut pixels, is_known) == 0 || narrowest < SLIVER && marks.is_empty() {
            return Ok(None);
        }
        let kind = if searched.is_some() { "field" } else { "figure" };
        let name = format!("images/{}-{kind}-{:.0}-{:.0}.png", self.number, from.x, from.y);
        write_whole(&self.dataset.join(&name), encode_png(&pixels)?)?;
        Ok(Some(Piece {
            name,
            is_field: searched.is_some(),
            narrowest,
            case: self.case.into(),
            mpp: view.pixel.0,
            marks,
        }))
    }
}

/// Gives how many pixels are kept.
fn blank_unless(pixels: &mut RgbImage, keep: impl Fn(u32, u32) -> bool + Sync) -> usize {
    let row = |(y, row): (usize, &mut [u8])| {
        let dropped = (0..).zip(row.chunks_mut(3)).filter(|(x, _)| !keep(*x, y as u32));
        let dropped = dropped.map(|(_, pixel)| pixel.fill(GLASS)).count();
        row.len() / 3 - dropped
    };
    let width = pixels.width() as usize;
    pixels.par_chunks_mut(3 * width).enumerate().map(row).sum()
}

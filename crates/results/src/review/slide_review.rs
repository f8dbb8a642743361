//! One image's findings, open for review.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use geo::Rect;
use whyslide_job::locked;
use whyslide_predictions::{Detection, scoring::HIT_RADIUS};
use whyslide_slide::{Picture, Point, Region, Slide};
use whyslide_store::fingerprint;

use super::{
    counts::ReviewedFile,
    log::{Change, FARTHEST, Log, Mark, Outline, Review, polygon, union},
    state::{Cell, ReviewState},
};
use crate::{
    count::{CountedArea, Figure, Status},
    findings::{Findings, picture_at},
    folder::ImageFolder,
};

const LONGEST_NAME: usize = 100;
const LONGEST_NOTE: usize = 2000;
const MOST_CORNERS: usize = 2000;
/// Nobody searches more than this for single cells in one go, and all of it would become negatives in training.
const LARGEST_SEARCH_MM2: f64 = 25.;

pub struct SlideReview {
    pub folder: ImageFolder,
    pub findings: Findings,
    /// Has the slide's size and scale.
    blank: Slide,
    /// The figures' indices, from left to right.
    by_x: Vec<usize>,
    /// The counted area for the outlines last asked about, since measuring it takes too long to repeat at each key.
    area: Mutex<Option<(Vec<Outline>, Arc<CountedArea>)>>,
}

impl SlideReview {
    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let findings = Findings::open(folder)?;
        let mut by_x: Vec<usize> = (0..findings.figures.len()).collect();
        by_x.sort_by(|&a, &b| findings.figures[a].at.x.total_cmp(&findings.figures[b].at.x));
        Ok(Self { folder: folder.clone(), blank: findings.blank_slide(), findings, by_x, area: Mutex::default() })
    }

    /// Differs between two runs whose figures may differ.
    pub fn version(&self) -> Result<String> {
        Ok(fingerprint([&serde_json::to_vec(&self.findings.record)?[..]])[..16].into())
    }

    /// What the changes on disk add up to.
    pub fn review(&self) -> Result<Review> {
        Ok(self.review_in(&Log::open(&self.folder)?))
    }

    fn review_in(&self, log: &Log) -> Review {
        log.review(&self.findings.record.image.fingerprint, &self.findings.record.model)
    }

    /// How the review stands on disk.
    pub fn state(&self) -> Result<ReviewState> {
        self.state_under(self.review()?)
    }

    /// How it would stand under this review.
    pub fn state_under(&self, review: Review) -> Result<ReviewState> {
        let record = &self.findings.record;
        let area = self.area_within(&review.regions)?;
        let threshold = review.threshold.map_or(record.settings.threshold, |value| value.max(record.settings.floor));
        let cells = self.joined(&review.marks).into_iter().map(|(figure, mark)| {
            let status = self.status_of(&figure, &area, threshold);
            Cell { figure, status, mark }
        });
        let cells = cells.collect();
        Ok(ReviewState::new(record, review, cells, &area, threshold))
    }

    /// The contents of `reviewed.json`.
    pub fn reviewed_file(&self, state: &ReviewState, stamp: String) -> Result<ReviewedFile> {
        let annotations = self.area_within(&state.review.regions)?.count_annotations(
            &self.findings.annotations,
            &state.figures(),
            state.counts.threshold,
            self.findings.record.settings.area_mm2,
        );
        Ok(ReviewedFile::new(stamp, state.counts.clone(), annotations))
    }

    fn status_of(&self, figure: &Figure, area: &CountedArea, threshold: f32) -> Status {
        // Results of 0.3.0 know their region only by its trace in the tissue mask.
        let lacks_outlines = self.findings.record.region.is_some() && self.findings.region.is_none();
        if lacks_outlines && figure.score.is_none() && !area.tissue().holds(figure.at) {
            return Status::Outside;
        }
        area.status_of(figure, threshold)
    }

    /// Each figure with the index of its mark. A mark goes to one figure at most, nearest pairs first, since another
    /// model centres a cell differently.
    fn joined(&self, marks: &[Mark]) -> Vec<(Figure, Option<usize>)> {
        let pairs_of = |mark: usize| self.figures_near(marks[mark].at).map(move |(figure, far)| (far, figure, mark));
        let mut pairs: Vec<_> = (0..marks.len()).flat_map(pairs_of).collect();
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut joined: Vec<_> = self.findings.figures.iter().map(|figure| (Figure::from(figure), None)).collect();
        let mut is_free = vec![true; marks.len()];
        for (_, figure, mark) in pairs {
            if joined[figure].1.is_none() && std::mem::take(&mut is_free[mark]) {
                joined[figure] = (Figure { label: marks[mark].label, ..joined[figure].0 }, Some(mark));
            }
        }
        let alone = marks.iter().enumerate().filter(|(index, _)| is_free[*index]);
        joined.extend(alone.map(|(index, mark)| (Figure { at: mark.at, score: None, label: mark.label }, Some(index))));
        joined
    }

    /// The figures near enough to a place to be the cell there, by index and with their distance in microns.
    fn figures_near(&self, at: Point) -> impl Iterator<Item = (usize, f64)> {
        let figures = &self.findings.figures;
        let scale = self.blank.scale();
        let reach = HIT_RADIUS.0 / scale.x;
        let first = self.by_x.partition_point(|&index| figures[index].at.x < at.x - reach);
        let strip = self.by_x[first..].iter().take_while(move |&&index| figures[index].at.x <= at.x + reach);
        strip.map(move |&index| (index, scale.distance(at, figures[index].at).0)).filter(|near| near.1 <= HIT_RADIUS.0)
    }

    /// The figure at exactly this place, and its index.
    pub fn figure_at(&self, at: Point) -> Option<(usize, &Detection)> {
        self.figures_near(at).find(|near| near.1 == 0.).map(|(index, _)| (index, &self.findings.figures[index]))
    }

    /// The image, if its file can be found.
    pub fn open_slide(&self) -> Result<Option<Slide>> {
        let image = &self.findings.record.image;
        self.folder.locate(image).map(|path| Ok(image.open(&path)?.with_scale(image.mpp))).transpose()
    }

    /// The picture kept with the results, or else one from the slide.
    pub fn picture(&self, at: Point, slide: Option<&Slide>) -> Result<Option<Picture>> {
        let margin = self.blank.scale().distance(at, self.blank.nearest(at));
        ensure!(margin <= HIT_RADIUS, "that place is outside the image");
        let kept = self.figure_at(at).and_then(|(_, figure)| figure.picture.clone());
        kept.map(Ok).or_else(|| slide.map(|slide| picture_at(slide, at))).transpose()
    }

    fn area_within(&self, outlines: &[Outline]) -> Result<Arc<CountedArea>> {
        let mut last = locked(&self.area);
        if let Some((_, area)) = last.as_ref().filter(|(known, _)| known == outlines) {
            return Ok(area.clone());
        }
        let whole = self.findings.counted_area()?;
        let area = if outlines.is_empty() { whole } else { whole.within(union(outlines).into()) };
        Ok(last.insert((outlines.into(), area.into())).1.clone())
    }

    /// Returns once the change is on disk, with the number by which it can be undone.
    pub fn apply(&self, change: Change, who: &str) -> Result<usize> {
        let who = who.trim();
        ensure!((1..=LONGEST_NAME).contains(&who.chars().count()), "a reviewer's name has 1 to {LONGEST_NAME} letters");
        let image = &self.findings.record.image.fingerprint;
        let _lock = self.folder.lock()?;
        let mut log = Log::open(&self.folder)?;
        let state = self.state_under(self.review_in(&log))?;
        let change = self.checked(change, &state)?;
        if !state.counts.pinned && matches!(change, Change::Decide { label: Some(_), .. } | Change::Searched { .. }) {
            log.push(image, who, Change::Pin { window: state.counts.window })?;
        }
        let entry = log.push(image, who, change)?;
        log.save(&self.folder).map(|()| entry)
    }

    /// The change as it is to be recorded, if it makes sense.
    fn checked(&self, mut change: Change, state: &ReviewState) -> Result<Change> {
        let record = &self.findings.record;
        match &mut change {
            Change::Decide { at, .. } => *at = self.place_for(*at, state)?,
            Change::Note { at, text } => {
                ensure!(text.chars().count() <= LONGEST_NOTE, "a note has at most {LONGEST_NOTE} letters");
                *at = self.place_for(*at, state)?;
                *text = text.trim().into();
            }
            Change::Threshold { value, model } => {
                let floor = record.settings.floor;
                ensure!((floor..=1.).contains(value), "the threshold must be from the floor, {floor}, to 1");
                model.clone_from(&record.model);
            }
            Change::Pin { window } => *window = state.fullest,
            Change::Region { outline } => self.area_of(outline).map(drop)?,
            Change::Searched { outline } => ensure!(
                self.area_of(outline)? <= LARGEST_SEARCH_MM2,
                "at most {LARGEST_SEARCH_MM2} mm² can be marked as searched at once"
            ),
            Change::ClearRegions | Change::ClearSearched | Change::Undo { .. } => {}
        }
        Ok(change)
    }

    /// Where a mark for this place belongs: with the cell already there, if any, so that none is counted twice.
    fn place_for(&self, at: Point, state: &ReviewState) -> Result<Point> {
        if let Some(cell) = state.cell_near(at) {
            return Ok(state.mark(cell).map_or(cell.figure.at, |mark| mark.at));
        }
        ensure!(self.blank.nearest(at) == at, "that place is outside the image");
        let area = self.area_within(&state.review.regions)?;
        let status = self.status_of(&Figure { at, score: None, label: None }, &area, state.counts.threshold);
        ensure!(status != Status::Outside, "that place is outside the region that is counted");
        Ok(at)
    }

    /// Checks an outline, and gives the area in mm² of its part on the image.
    fn area_of(&self, outline: &Outline) -> Result<f64> {
        ensure!((3..=MOST_CORNERS).contains(&outline.len()), "an outline has 3 to {MOST_CORNERS} corners");
        let is_near = |length: &f64| length.abs() <= FARTHEST;
        ensure!(outline.as_flattened().iter().all(is_near), "the outline reaches far outside the image");
        let (width, height) = self.blank.size();
        let image = Rect::new((0., 0.), (f64::from(width), f64::from(height))).to_polygon();
        let pixels = Region::new(&[polygon(outline)]).intersection(&Region::new(&[image])).area();
        ensure!(pixels >= 1., "the outline encloses nothing of the image");
        Ok(self.blank.scale().area_mm2(pixels))
    }
}

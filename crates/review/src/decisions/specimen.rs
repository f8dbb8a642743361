//! One image's findings, open for review.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use geo::Area;
use whyslide_predictions::scoring::HIT_RADIUS;
use whyslide_slide::{Picture, Point, Region, Slide, Tissue};
use whyslide_store::fingerprint;

use super::{
    Change, Outline, Review, Standing, State,
    log::{FARTHEST, Log, lock, polygon, union},
};
use crate::{Figure, Findings, ImageFolder, picture_at};

const LONGEST_NAME: usize = 100;
const LONGEST_NOTE: usize = 2000;
const MOST_CORNERS: usize = 2000;
/// Nobody searches more than this for single cells in one go, and all of it would be taught as negative.
const LARGEST_SEARCH_MM2: f64 = 25.;

/// The tissue that counts.
pub(super) struct Ground {
    outlines: Vec<Outline>,
    pub region: Option<Arc<Region>>,
    pub tissue: Tissue,
    pub area_mm2: f64,
}

pub struct Specimen {
    pub folder: ImageFolder,
    pub findings: Findings,
    /// Has the slide's size and scale.
    pub(super) blank: Slide,
    /// The figures' indices, from left to right.
    by_x: Vec<usize>,
    /// For the outlines last asked about, since measuring a slide's tissue takes too long to repeat at each key.
    ground: Mutex<Option<Arc<Ground>>>,
}

impl Specimen {
    /// While a new run is unfinished, these are the findings of the one before. Decisions on them hold all the same.
    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let findings = Findings::open(folder)?;
        let mut by_x: Vec<usize> = (0..findings.figures.len()).collect();
        by_x.sort_by(|&a, &b| findings.figures[a].at.x.total_cmp(&findings.figures[b].at.x));
        let blank = Slide::blank((findings.record.width, findings.record.height), findings.record.mpp);
        Ok(Self { folder: folder.clone(), findings, blank, by_x, ground: Mutex::default() })
    }

    /// Differs between two runs whose figures may differ.
    pub fn version(&self) -> String {
        fingerprint([format!("{:?}", self.findings.record).as_bytes()])[..16].into()
    }

    pub fn review(&self) -> Result<Review> {
        Ok(self.review_in(&Log::open(&self.folder)?))
    }

    fn review_in(&self, log: &Log) -> Review {
        log.review(&self.findings.record.fingerprint, &self.findings.record.model)
    }

    /// The figures near enough to a place to be the cell there, by index and with their distance in microns.
    pub(super) fn figures_near(&self, at: Point) -> impl Iterator<Item = (usize, f64)> {
        let (figures, scale) = (&self.findings.figures, self.findings.record.mpp);
        let reach = HIT_RADIUS.0 / scale.x;
        let first = self.by_x.partition_point(|&index| figures[index].at.x < at.x - reach);
        let strip = self.by_x[first..].iter().take_while(move |&&index| figures[index].at.x <= at.x + reach);
        strip.map(move |&index| (index, scale.distance(at, figures[index].at).0)).filter(|near| near.1 <= HIT_RADIUS.0)
    }

    /// The figure at exactly this place, and its index.
    pub fn figure_at(&self, at: Point) -> Option<(usize, &Figure)> {
        self.figures_near(at).find(|near| near.1 == 0.).map(|(index, _)| (index, &self.findings.figures[index]))
    }

    /// The picture kept with the results, or else one from the slide.
    pub fn picture(&self, at: Point, slide: Option<&Slide>) -> Result<Option<Picture>> {
        let margin = self.findings.record.mpp.distance(at, self.blank.nearest(at));
        ensure!(margin <= HIT_RADIUS, "that place is outside the image");
        let kept = self.figure_at(at).and_then(|(_, figure)| figure.picture.clone());
        kept.map(Ok).or_else(|| slide.map(|slide| picture_at(slide, at))).transpose()
    }

    pub(super) fn ground(&self, outlines: &[Outline]) -> Result<Arc<Ground>> {
        let mut last = self.ground.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ground) = last.as_ref().filter(|ground| ground.outlines == outlines) {
            return Ok(ground.clone());
        }
        let region = (!outlines.is_empty()).then(|| Arc::new(union(outlines)));
        let all = Tissue::from_mask(&self.findings.cover()?, &self.blank)?;
        let tissue = region.clone().into_iter().fold(all, Tissue::limited_to);
        let area_mm2 = if region.is_some() { tissue.area_mm2() } else { self.findings.record.tissue_mm2 };
        Ok(last.insert(Arc::new(Ground { outlines: outlines.into(), region, tissue, area_mm2 })).clone())
    }

    /// Returns once the change is on disk, with the number by which it can be undone.
    pub fn apply(&self, change: Change, who: &str) -> Result<usize> {
        let (who, image) = (who.trim(), &self.findings.record.fingerprint);
        ensure!((1..=LONGEST_NAME).contains(&who.chars().count()), "a reviewer's name has 1 to {LONGEST_NAME} letters");
        let _lock = lock(&self.folder)?;
        let mut log = Log::open(&self.folder)?;
        let standing = self.standing(self.review_in(&log))?;
        let change = self.settled(change, &standing)?;
        if !standing.tally.pinned && matches!(change, Change::Decide { label: Some(_), .. } | Change::Searched { .. }) {
            log.push(image, who, Change::Pin { window: standing.tally.window })?;
        }
        let entry = log.push(image, who, change)?;
        log.save(&self.folder).map(|()| entry)
    }

    /// The change as it is to be recorded, if it makes sense.
    fn settled(&self, mut change: Change, standing: &Standing) -> Result<Change> {
        let record = &self.findings.record;
        match &mut change {
            Change::Decide { at, .. } => *at = self.place_for(*at, standing)?,
            Change::Note { at, text } => {
                ensure!(text.chars().count() <= LONGEST_NOTE, "a note has at most {LONGEST_NOTE} letters");
                (*at, *text) = (self.place_for(*at, standing)?, text.trim().into());
            }
            Change::Threshold { value, model } => {
                let floor = record.settings.floor;
                ensure!((floor..=1.).contains(value), "the threshold must be from the floor, {floor}, to 1");
                model.clone_from(&record.model);
            }
            Change::Pin { window } => *window = standing.fullest,
            Change::Region { outline } => self.fit_in(outline).map(drop)?,
            Change::Searched { outline } => ensure!(
                self.fit_in(outline)? <= LARGEST_SEARCH_MM2,
                "at most {LARGEST_SEARCH_MM2} mm² can be marked as searched at once"
            ),
            Change::ClearRegions | Change::ClearSearched | Change::Undo { .. } => {}
        }
        Ok(change)
    }

    /// Where a mark for this place belongs: with the cell already there, if any, so that none is counted twice.
    fn place_for(&self, at: Point, standing: &Standing) -> Result<Point> {
        if let Some(cell) = standing.cell_near(at) {
            return Ok(standing.mark(cell).map_or(cell.at, |mark| mark.at));
        }
        ensure!(self.blank.nearest(at) == at, "that place is outside the image");
        let is_outside = self.state_of(at, None, None, 1., &*self.ground(&standing.review.regions)?) == State::Outside;
        ensure!(!is_outside, "that place is outside the region that is counted");
        Ok(at)
    }

    /// Checks an outline, and gives the area in mm² of its part on the image.
    fn fit_in(&self, outline: &Outline) -> Result<f64> {
        ensure!((3..=MOST_CORNERS).contains(&outline.len()), "an outline has 3 to {MOST_CORNERS} corners");
        let (width, height) = (f64::from(self.findings.record.width), f64::from(self.findings.record.height));
        let is_near = |length: &f64| length.abs() <= FARTHEST;
        ensure!(outline.as_flattened().iter().all(is_near), "the outline reaches far outside the image");
        let image = crate::qupath::rectangle(super::Window { x: 0., y: 0., width, height });
        let pixels = geo::BooleanOps::intersection(&polygon(outline), &image).unsigned_area();
        ensure!(pixels >= 1., "the outline encloses nothing of the image");
        Ok(self.findings.record.mpp.area_mm2(pixels))
    }
}

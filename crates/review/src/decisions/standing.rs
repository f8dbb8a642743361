//! The model's figures and a person's decisions, joined and counted.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_predictions::{Hotspot, scoring::HIT_RADIUS};
use whyslide_slide::{Point, Scale};

use super::{Mark, Review, Specimen, Window, specimen::Ground};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// At or above the threshold, and not decided.
    Called,
    Borderline,
    Accepted,
    Rejected,
    /// Of the region that is counted.
    Outside,
}

/// A figure of the model's, or a place that only a person marked.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub at: Point,
    pub score: Option<f32>,
    pub label: Option<Label>,
    pub state: State,
    mark: Option<usize>,
}

impl Cell {
    pub fn counts(&self) -> bool {
        matches!(self.state, State::Called | State::Accepted)
    }

    pub(super) fn reaches(&self, threshold: f32) -> bool {
        self.score.is_some_and(|score| score >= threshold)
    }
}

/// Over one area.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// The model's calls at its own threshold.
    pub model: usize,
    /// The accepted figures, and the calls that nobody has decided.
    pub reviewed: usize,
    /// At the review's threshold.
    pub calls: usize,
    /// The calls that have a decision.
    pub checked: usize,
    pub rejected: usize,
    /// Accepted without being calls.
    pub added: usize,
    /// `checked` over `calls`. Without calls, 1 once the review has begun.
    pub share_reviewed: f64,
    pub tissue_mm2: f64,
}

/// A window that holds more than the pinned one, or that has the size which a later run asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    pub window: Window,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub threshold: f32,
    /// Whether a drawn region limits all counts.
    pub in_region: bool,
    pub whole: Count,
    pub hotspot: Count,
    pub window: Window,
    pub pinned: bool,
    pub overtaken_by: Option<Rival>,
    pub reviewers: BTreeSet<String>,
    /// `None` while nobody has changed anything.
    pub changed: Option<Timestamp>,
}

pub struct Standing {
    pub review: Review,
    /// The model's figures in their order, and then the other places.
    pub cells: Vec<Cell>,
    pub tally: Tally,
    pub(super) fullest: Window,
    scale: Scale,
}

impl Standing {
    pub fn mark(&self, cell: &Cell) -> Option<&Mark> {
        cell.mark.map(|index| &self.review.marks[index])
    }

    /// The nearest, if it is near enough to be the cell at that place.
    pub fn cell_near(&self, at: Point) -> Option<&Cell> {
        let distance = |cell: &Cell| self.scale.distance(at, cell.at).0;
        self.cells
            .iter()
            .filter(|cell| distance(cell) <= HIT_RADIUS.0)
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

impl Specimen {
    pub fn standing(&self, review: Review) -> Result<Standing> {
        let (record, ground) = (&self.findings.record, self.ground(&review.regions)?);
        let threshold = review.threshold.map_or(record.settings.threshold, |value| value.max(record.settings.floor));
        let cell = |(at, score, mark): (Point, Option<f32>, Option<usize>)| {
            let label = mark.and_then(|index| review.marks[index].label);
            Cell { at, score, label, mark, state: self.state_of(at, score, label, threshold, &ground) }
        };
        let cells: Vec<Cell> = self.joined(&review.marks).into_iter().map(cell).collect();

        let (fullest, pinned) = (self.fullest(&cells, &ground), review.window.is_some());
        let window = review.window.unwrap_or(fullest);
        let count = |within: Option<Window>, tissue_mm2: f64| {
            let is_in = |cell: &&Cell| cell.state != State::Outside && within.is_none_or(|area| area.contains(cell.at));
            let those = |are: &dyn Fn(&Cell) -> bool| cells.iter().filter(is_in).filter(|cell| are(cell)).count();
            let calls = those(&|cell| cell.reaches(threshold));
            let checked = those(&|cell| cell.reaches(threshold) && cell.label.is_some());
            Count {
                model: those(&|cell| cell.reaches(record.settings.threshold)),
                reviewed: those(&Cell::counts),
                calls,
                checked,
                rejected: those(&|cell| cell.reaches(threshold) && cell.state == State::Rejected),
                added: those(&|cell| !cell.reaches(threshold) && cell.state == State::Accepted),
                share_reviewed: if calls > 0 { checked as f64 / calls as f64 } else { u8::from(pinned).into() },
                tissue_mm2,
            }
        };
        let [from, to] = window.corners();
        // Where the mask is only an estimate, the run's own measurement is the better one.
        let is_the_runs = window == Window::from(&record.hotspot) && ground.region.is_none();
        let tissue_mm2 = if is_the_runs { record.hotspot.tissue_mm2 } else { ground.tissue.area_within_mm2(from, to) };
        let (hotspot, most) = (count(Some(window), tissue_mm2), count(Some(fullest), 0.).reviewed);
        let is_overtaken = most > hotspot.reviewed || (fullest.width, fullest.height) != (window.width, window.height);
        let tally = Tally {
            threshold,
            in_region: ground.region.is_some(),
            whole: count(None, ground.area_mm2),
            hotspot,
            window,
            pinned,
            overtaken_by: is_overtaken.then_some(Rival { window: fullest, count: most }),
            reviewers: review.reviewers.clone(),
            changed: review.changed,
        };
        Ok(Standing { review, cells, tally, fullest, scale: record.mpp })
    }

    /// Each cell's place, score and mark. A mark goes to one figure at most, nearest pairs first, since another
    /// model centres a cell differently.
    fn joined(&self, marks: &[Mark]) -> Vec<(Point, Option<f32>, Option<usize>)> {
        let pairs_of = |mark: usize| self.figures_near(marks[mark].at).map(move |(figure, far)| (far, figure, mark));
        let mut pairs: Vec<_> = (0..marks.len()).flat_map(pairs_of).collect();
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut cells: Vec<_> =
            self.findings.figures.iter().map(|figure| (figure.at, Some(figure.score), None)).collect();
        let mut is_free = vec![true; marks.len()];
        for (_, figure, mark) in pairs {
            if cells[figure].2.is_none() && std::mem::take(&mut is_free[mark]) {
                cells[figure].2 = Some(mark);
            }
        }
        cells.extend((0..marks.len()).filter(|&mark| is_free[mark]).map(|mark| (marks[mark].at, None, Some(mark))));
        cells
    }

    pub(super) fn state_of(
        &self,
        at: Point,
        score: Option<f32>,
        label: Option<Label>,
        threshold: f32,
        ground: &Ground,
    ) -> State {
        // The model's figures all lie in the region that the run was given, but a person's need not.
        let is_beyond_run = score.is_none() && self.findings.record.region.is_some() && !ground.tissue.holds(at);
        match label {
            _ if is_beyond_run || ground.region.as_ref().is_some_and(|region| !region.contains(at)) => State::Outside,
            Some(Label::Mitosis) => State::Accepted,
            Some(Label::NonMitosis) => State::Rejected,
            None if score.is_some_and(|score| score >= threshold) => State::Called,
            None => State::Borderline,
        }
    }

    fn fullest(&self, cells: &[Cell], ground: &Ground) -> Window {
        let mut counted: Vec<Point> = cells.iter().filter(|cell| cell.counts()).map(|cell| cell.at).collect();
        if let Some([from, to]) = ground.region.as_ref().and_then(|region| region.bounds).filter(|_| counted.is_empty())
        {
            counted.push(Point { x: (from.x + to.x) / 2., y: (from.y + to.y) / 2. });
        }
        Window::from(&Hotspot::find(&counted, self.findings.record.settings.area_mm2, &self.blank, &ground.tissue))
    }
}

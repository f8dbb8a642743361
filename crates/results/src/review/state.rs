//! The model's figures and a person's decisions, joined and counted.

use whyslide_predictions::{Window, scoring::HIT_RADIUS};
use whyslide_slide::{Point, Scale};

use super::{
    counts::{AreaCounts, ReviewCounts, Rival},
    log::{Mark, Review},
};
use crate::{
    count::{CountedArea, Figure, Status},
    record::Record,
};

/// A figure, and how it stands in the review.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub figure: Figure,
    pub status: Status,
    /// Its index among the review's marks.
    pub(super) mark: Option<usize>,
}

pub struct ReviewState {
    pub review: Review,
    /// The model's figures in their order, and then the places that only a person marked.
    pub cells: Vec<Cell>,
    pub counts: ReviewCounts,
    /// The window that holds the most counted figures, pinned or not.
    pub(super) fullest: Window,
    scale: Scale,
}

impl ReviewState {
    /// The `cells` have their status in this `area` and at this `threshold`.
    pub(super) fn new(record: &Record, review: Review, cells: Vec<Cell>, area: &CountedArea, threshold: f32) -> Self {
        let totals = area.count(&inside(&cells), threshold, record.settings.area_mm2);
        let fullest = Window::from(&totals.hotspot);
        let pinned = review.window.is_some();
        let window = review.window.map_or(fullest, |pin| resized(pin, fullest, record));

        let counts_in = |window: Option<Window>, tissue_mm2: f64| {
            let is_in = |cell: &&Cell| {
                cell.status != Status::Outside && window.is_none_or(|window| window.contains(cell.figure.at))
            };
            let how_many = |test: &dyn Fn(&Cell) -> bool| cells.iter().filter(is_in).filter(|cell| test(cell)).count();
            let is_called = |cell: &Cell| cell.figure.is_called(threshold);
            let calls = how_many(&is_called);
            let checked = how_many(&|cell| is_called(cell) && cell.figure.label.is_some());
            AreaCounts {
                model: how_many(&|cell| cell.figure.is_called(record.settings.threshold)),
                reviewed: how_many(&|cell| cell.status.is_counted()),
                calls,
                checked,
                rejected: how_many(&|cell| is_called(cell) && cell.status == Status::Rejected),
                added: how_many(&|cell| !is_called(cell) && cell.status == Status::Accepted),
                share_reviewed: if calls > 0 { checked as f64 / calls as f64 } else { u8::from(pinned).into() },
                tissue_mm2,
            }
        };
        let [from, to] = window.corners();
        let hotspot = counts_in(Some(window), area.tissue().area_within_mm2(from, to));
        let most = totals.hotspot.count;
        let counts = ReviewCounts {
            threshold,
            in_region: !review.regions.is_empty(),
            whole: counts_in(None, totals.tissue_mm2),
            overtaken_by: (most > hotspot.reviewed).then_some(Rival { window: fullest, count: most }),
            hotspot,
            window,
            pinned,
            reviewers: review.reviewers.clone(),
            changed: review.changed,
        };
        Self { review, cells, counts, fullest, scale: record.image.mpp }
    }

    /// The figures in the counted area.
    pub(super) fn figures(&self) -> Vec<Figure> {
        inside(&self.cells)
    }

    pub fn mark(&self, cell: &Cell) -> Option<&Mark> {
        cell.mark.map(|index| &self.review.marks[index])
    }

    /// The nearest, if it is near enough to be the cell at that place.
    pub fn cell_near(&self, at: Point) -> Option<&Cell> {
        let distance = |cell: &Cell| self.scale.distance(at, cell.figure.at).0;
        let near = self.cells.iter().filter(|cell| distance(cell) <= HIT_RADIUS.0);
        near.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

fn inside(cells: &[Cell]) -> Vec<Figure> {
    cells.iter().filter(|cell| cell.status != Status::Outside).map(|cell| cell.figure).collect()
}

/// The pinned window with the size of the present one, about the same centre. A pin is in pixels, so after a
/// corrected scale or another area it would otherwise count another area than the one that the results state.
fn resized(pin: Window, size: Window, record: &Record) -> Window {
    if (pin.width, pin.height) == (size.width, size.height) {
        return pin;
    }
    let start = |from: f64, was: f64, length: f64, room: u32| {
        (from + (was - length) / 2.).min(f64::from(room) - length).max(0.)
    };
    Window {
        x: start(pin.x, pin.width, size.width, record.image.width),
        y: start(pin.y, pin.height, size.height, record.image.height),
        ..size
    }
}

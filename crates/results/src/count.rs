//! The one way in which mitoses are counted: from figures, the decisions on them, and the counted area.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use whyslide_dataset::{Annotation, Label};
use whyslide_predictions::{Detection, Hotspot};
use whyslide_slide::{Point, Region, Slide, Tissue};

/// A detection of the model's, a place that a person marked, or both.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub at: Point,
    /// `None` where the model has no candidate.
    pub score: Option<f32>,
    /// `None` where nobody has decided.
    pub label: Option<Label>,
}

impl From<&Detection> for Figure {
    fn from(detection: &Detection) -> Self {
        Self { at: detection.at, score: Some(detection.score), label: None }
    }
}

impl Figure {
    /// Whether the model calls it a mitosis at this threshold, whatever a person decided.
    pub fn is_called(&self, threshold: f32) -> bool {
        self.score.is_some_and(|score| score >= threshold)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// At or above the threshold, and not decided.
    Called,
    /// Below the threshold, and not decided.
    Borderline,
    Accepted,
    Rejected,
    /// Not in the counted area.
    Outside,
}

impl Status {
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Called | Self::Accepted)
    }
}

/// The result of a count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub mitoses: usize,
    pub tissue_mm2: f64,
    pub hotspot: Hotspot,
}

/// The count within one named outline or TMA core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnnotationCount {
    pub name: String,
    pub class: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
}

/// A slide's tissue, within every region that limits the count.
#[derive(Clone)]
pub struct CountedArea {
    /// Only its size and scale are used.
    slide: Slide,
    tissue: Tissue,
    tissue_mm2: f64,
    regions: Vec<Arc<Region>>,
}

impl CountedArea {
    /// All of the tissue.
    pub fn new(slide: &Slide, tissue: Tissue) -> Self {
        Self { slide: slide.clone(), tissue_mm2: tissue.area_mm2(), tissue, regions: Vec::new() }
    }

    /// From stored results, whose mask is already limited to the `region`.
    pub(crate) fn restored(slide: Slide, tissue: Tissue, tissue_mm2: f64, region: Option<Arc<Region>>) -> Self {
        Self { slide, tissue, tissue_mm2, regions: region.into_iter().collect() }
    }

    /// The part of it that lies in the region.
    pub fn within(&self, region: Arc<Region>) -> Self {
        let tissue = self.tissue.clone().limited_to(region.clone());
        Self { regions: [&self.regions[..], &[region]].concat(), ..Self::new(&self.slide, tissue) }
    }

    pub fn tissue(&self) -> &Tissue {
        &self.tissue
    }

    pub fn tissue_mm2(&self) -> f64 {
        self.tissue_mm2
    }

    /// Whether a place is in every region. The tissue mask has no say, since a person may see a cell where the
    /// coarse mask has glass.
    pub fn contains(&self, at: Point) -> bool {
        self.regions.iter().all(|region| region.contains(at))
    }

    pub fn status_of(&self, figure: &Figure, threshold: f32) -> Status {
        match figure.label {
            _ if !self.contains(figure.at) => Status::Outside,
            Some(Label::Mitosis) => Status::Accepted,
            Some(Label::NonMitosis) => Status::Rejected,
            None if figure.is_called(threshold) => Status::Called,
            None => Status::Borderline,
        }
    }

    /// Counts the accepted figures and the undecided calls, and finds the window of `area_mm2` that holds the most.
    pub fn count(&self, figures: &[Figure], threshold: f32, area_mm2: f64) -> Totals {
        let is_counted = |figure: &&Figure| self.status_of(figure, threshold).is_counted();
        let counted: Vec<Point> = figures.iter().filter(is_counted).map(|figure| figure.at).collect();
        let hotspot = match self.regions.last().and_then(|region| region.bounds) {
            // With nothing to count, the window is put on the region, where a reviewer will search.
            Some([from, to]) if counted.is_empty() => {
                let centre = self.slide.nearest(Point { x: (from.x + to.x) / 2., y: (from.y + to.y) / 2. });
                Hotspot { count: 0, ..Hotspot::find(&[centre], area_mm2, &self.slide, &self.tissue) }
            }
            _ => Hotspot::find(&counted, area_mm2, &self.slide, &self.tissue),
        };
        Totals { mitoses: counted.len(), tissue_mm2: self.tissue_mm2, hotspot }
    }

    /// The same count within each annotation.
    pub fn count_annotations(
        &self,
        annotations: &[Annotation],
        figures: &[Figure],
        threshold: f32,
        area_mm2: f64,
    ) -> Vec<AnnotationCount> {
        let count = |Annotation { name, class, region }: &Annotation| AnnotationCount {
            name: name.clone(),
            class: class.clone(),
            totals: self.within(region.clone().into()).count(figures, threshold, area_mm2),
        };
        annotations.iter().map(count).collect()
    }
}

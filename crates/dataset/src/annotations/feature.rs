//! What a drawing tool saves for one object, whichever format it is in.

use std::path::Path;

use anyhow::{Result, ensure};
use geo::{Coord, Distance, Euclidean, Geometry, Length, LineString, Polygon};
use whyslide_slide::Point;

/// A line is an outline if the gap between its ends is at most this share of its length.
const WIDEST_GAP: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Annotation,
    /// A tile or another area that an algorithm found.
    Detection,
    Cell,
    /// A core of a tissue microarray (TMA).
    Core,
    /// A core that is marked as lost or unusable.
    MissingCore,
    /// Drawn with ImageScope's negative pen, which cuts a hole in the outlines of its layer. It has no class if
    /// its layer has no outline near it.
    Negative,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Feature {
    pub kind: Kind,
    pub name: Option<String>,
    pub class: Option<String>,
    /// The classes or groups that its class belongs to, nearest first.
    pub parents: Vec<String>,
    /// Points, lines, polygons and multipolygons, none of them empty.
    pub geometries: Vec<Geometry>,
    pub frame: Frame,
    /// Its file and number, for messages.
    pub place: String,
}

/// Where a format's coordinates start. That matters on slides whose scanned area begins at an offset in level 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Frame {
    #[default]
    Level0,
    /// QuPath shows only the scanned area, and measures from its corner.
    ScannedArea,
    /// ImageScope measures in level 0 on slides without an offset. It may turn the others, and does not record that.
    ImageScope,
}

impl Frame {
    /// Where the frame's origin is in level 0, on a slide with this offset.
    pub fn origin(self, offset: Point) -> Result<Point> {
        let corner = Point { x: 0., y: 0. };
        ensure!(
            self != Self::ImageScope || offset == corner,
            "ImageScope may have turned or cropped a slide of this format, so its coordinates cannot be placed: \
             import them into QuPath, check them there, and export them as GeoJSON"
        );
        Ok(if self == Self::ScannedArea { offset } else { corner })
    }
}

/// Is given each feature of a file in turn, so that a large file need not be held in memory.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Feature) -> Result<()>;

impl Feature {
    /// Its polygons, and its lines that come back to their start.
    pub fn polygons(&self) -> Vec<Polygon> {
        let enclosed = |geometry: &Geometry| match geometry {
            Geometry::Polygon(polygon) => vec![polygon.clone()],
            Geometry::MultiPolygon(polygons) => polygons.0.clone(),
            Geometry::LineString(line) if is_loop(line) => vec![Polygon::new(line.clone(), Vec::new())],
            _ => Vec::new(),
        };
        self.geometries.iter().flat_map(enclosed).collect()
    }
}

/// Whether a line ends where it began, as nearly as a hand can draw it.
pub(super) fn is_loop(line: &LineString) -> bool {
    matches!(line.0[..], [first, _, .., last] if Euclidean.distance(first, last) <= WIDEST_GAP * Euclidean.length(line))
}

pub(super) fn polygon(corners: Vec<Coord>) -> Geometry {
    Polygon::new(LineString(corners), Vec::new()).into()
}

/// `None` for a name that is blank.
pub(super) fn named(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// `index` counts from 0.
pub(super) fn place(path: &Path, noun: &str, index: usize) -> String {
    format!("{}, {noun} {}", path.display(), index + 1)
}

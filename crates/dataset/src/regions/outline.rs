//! Single outlines, and how they lie in and around each other.

use anyhow::{Context, Result, ensure};
use geo::{Coord, CoordsIter, LineString, Polygon, Translate};
use rstar::{
    AABB, RTree,
    primitives::{GeomWithData, Rectangle},
};
use whyslide_slide::{Point, Region};

use crate::annotations::Feature;

/// An outline lies inside a larger one if this share of it does. Outlines drawn by hand stray a little.
const INSIDE: f64 = 0.9;

/// One polygon of a feature. The polygons of one feature are judged apart, since each may lie in something else.
#[derive(Clone)]
pub(super) struct Outline {
    /// The number of its feature, among those that were kept.
    pub feature: usize,
    pub region: Region,
    pub area: f64,
}

impl Outline {
    pub fn new(feature: usize, region: Region) -> Self {
        Self { feature, area: region.area(), region }
    }

    /// The feature's outlines in level 0, on a slide whose scanned area begins at `offset`.
    pub fn all_of(feature: &Feature, number: usize, offset: Point) -> Result<Vec<Self>> {
        let origin = feature.frame.origin(offset).with_context(|| feature.place.clone())?;
        let mut outlines = Vec::new();
        for mut polygon in feature.polygons() {
            ensure!(
                polygon.coords_iter().all(|at| at.x.abs().max(at.y.abs()) <= 1e8),
                "{}: it lies far outside any slide",
                feature.place
            );
            polygon.translate_mut(origin.x, origin.y);
            outlines.push(Self::new(number, Region::new(&[polygon])));
        }
        Ok(outlines)
    }

    /// The holes of a feature that lie outside their own outline. The maps of version 0.3.0 have a few, which belong to
    /// another outline of the same class.
    pub fn stray_holes(feature: &Feature) -> Vec<Polygon> {
        let filled = |ring: &LineString| Polygon::new(ring.clone(), Vec::new());
        let mut strays = Vec::new();
        for polygon in feature.polygons().iter().filter(|polygon| !polygon.interiors().is_empty()) {
            let outline = Region::new(&[filled(polygon.exterior())]);
            let is_inside = |at: &Coord| outline.contains(Point { x: at.x, y: at.y });
            let doubtful = polygon.interiors().iter().filter(|hole| !hole.coords().all(is_inside)).map(filled);
            strays.extend(
                doubtful.filter(|hole| Region::new(std::slice::from_ref(hole)).intersection(&outline).is_empty()),
            );
        }
        strays
    }

    pub fn overlap(&self, other: &Self) -> f64 {
        self.region.intersection(&other.region).area()
    }

    pub fn surrounds(&self, inner: &Self) -> bool {
        self.area > inner.area && self.overlap(inner) >= INSIDE * inner.area
    }

    fn envelope(&self) -> Option<AABB<[f64; 2]>> {
        self.region.bounds.map(|[low, high]| AABB::from_corners([low.x, low.y], [high.x, high.y]))
    }
}

/// Outlines that can be searched by place.
pub(super) struct Outlines {
    pub all: Vec<Outline>,
    index: RTree<GeomWithData<Rectangle<[f64; 2]>, usize>>,
}

impl Outlines {
    pub fn new(all: Vec<Outline>) -> Self {
        let entry = |(index, outline): (usize, &Outline)| Some(GeomWithData::new(outline.envelope()?.into(), index));
        Self { index: RTree::bulk_load(all.iter().enumerate().filter_map(entry).collect()), all }
    }

    /// Those whose bounds meet the outline's, each with its index.
    pub fn near(&self, outline: &Outline) -> impl Iterator<Item = (usize, &Outline)> {
        let found = outline.envelope().map(|envelope| self.index.locate_in_envelope_intersecting(&envelope));
        found.into_iter().flatten().map(|entry| (entry.data, &self.all[entry.data]))
    }
}

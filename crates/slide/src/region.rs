use geo::{BooleanOps, BoundingRect, Contains, MultiPolygon, Polygon, indexed::IntervalTreeMultiPolygon};

use crate::Point;

/// The part of a slide that an analysis is limited to, in full-resolution pixels.
pub struct Region {
    index: IntervalTreeMultiPolygon<f64>,
    /// The corners of a rectangle around it; `None` when it is empty.
    pub bounds: Option<[Point; 2]>,
}

impl Region {
    /// The union of the polygons. Within one that crosses itself, the even-odd rule decides.
    pub fn new(polygons: &[Polygon]) -> Self {
        let simple: Vec<MultiPolygon> = polygons.iter().map(|polygon| polygon.union(&MultiPolygon::empty())).collect();
        let union = geo::unary_union(&simple);
        let bounds =
            union.bounding_rect().map(|rect| [rect.min(), rect.max()].map(|corner| Point { x: corner.x, y: corner.y }));
        Self { index: IntervalTreeMultiPolygon::new(&union), bounds }
    }

    pub fn contains(&self, at: Point) -> bool {
        self.bounds.is_some() && self.index.contains(&geo::coord! { x: at.x, y: at.y })
    }
}

//! Areas of any shape, and the arithmetic on them.
//!
//! Corners lie on one fixed grid of integers. So every operation is exact, outlines that share an edge leave no
//! sliver between them, and a stored region comes back the same.

use std::sync::{Arc, OnceLock};

use geo::{InteriorPoint, LineString, MultiPolygon, Orient, Polygon, orient::Direction};
use i_overlay::{
    core::{
        fill_rule::FillRule,
        overlay::{IntOverlayOptions, Overlay},
        overlay_rule::OverlayRule,
    },
    i_float::int::point::IntPoint,
};
use rstar::{AABB, RTree, primitives::Line};
use serde::{Deserialize, Serialize};

use crate::Point;

/// The steps of the grid in one pixel.
const GRID: f64 = 256.;

type Ring = Vec<IntPoint>;
type Edge = Line<[f64; 2]>;

/// A part of a slide, in full-resolution pixels. It is cheap to clone.
///
/// It is stored as a list of closed rings of `[x, y]`, which the even-odd rule fills.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Vec<[f64; 2]>>", into = "Vec<Vec<[f64; 2]>>")]
pub struct Region {
    /// No two cross, and holes turn the other way from outlines.
    rings: Arc<[Ring]>,
    /// Made when first needed, since most regions are only steps towards another.
    edges: Arc<OnceLock<RTree<Edge>>>,
    /// The corners of a rectangle around it; `None` when it is empty.
    pub bounds: Option<[Point; 2]>,
}

impl Region {
    /// How far a region can reach from the origin, in pixels. That is well beyond any slide.
    pub const FARTHEST: f64 = 4e6;

    /// The union of the polygons. Within a ring that crosses itself, the even-odd rule decides.
    pub fn new(polygons: &[Polygon]) -> Self {
        let filled = |ring: &LineString| {
            let ring = on_grid(ring.coords().map(|at| [at.x, at.y]).collect());
            Self::overlay(&[ring], &[], OverlayRule::Subject, FillRule::EvenOdd)
        };
        let less_holes = |polygon: &Polygon| {
            let holes: Vec<Self> = polygon.interiors().iter().map(filled).collect();
            filled(polygon.exterior()).difference(&Self::union(&holes))
        };
        Self::union(&polygons.iter().map(less_holes).collect::<Vec<_>>())
    }

    /// The region that holds every place on any slide.
    pub fn everywhere() -> Self {
        let far = Self::FARTHEST;
        Self::new(&[geo::Rect::new((-far, -far), (far, far)).to_polygon()])
    }

    pub fn union<'a>(regions: impl IntoIterator<Item = &'a Self>) -> Self {
        let regions: Vec<&Self> = regions.into_iter().filter(|region| !region.is_empty()).collect();
        match regions[..] {
            [] => Self::default(),
            [only] => only.clone(),
            _ => {
                let rings: Vec<Ring> = regions.iter().flat_map(|region| region.rings.iter().cloned()).collect();
                Self::overlay(&rings, &[], OverlayRule::Subject, FillRule::NonZero)
            }
        }
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::overlay(&self.rings_near(other), &other.rings_near(self), OverlayRule::Intersect, FillRule::EvenOdd)
    }

    pub fn difference(&self, other: &Self) -> Self {
        let near = other.rings_near(self);
        if near.is_empty() {
            return self.clone();
        }
        Self::overlay(&self.rings, &near, OverlayRule::Difference, FillRule::EvenOdd)
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_none()
    }

    /// In square pixels.
    pub fn area(&self) -> f64 {
        self.rings.iter().map(|ring| doubled_area(ring)).sum::<i128>() as f64 / (2. * GRID * GRID)
    }

    /// As with a pixel, the left and top edges are inside and the right and bottom ones are not. So a place on the
    /// border between two regions is in exactly one of them.
    pub fn contains(&self, at: Point) -> bool {
        if !self.bounds.is_some_and(|[low, high]| (low.x..high.x).contains(&at.x) && (low.y..high.y).contains(&at.y)) {
            return false;
        }
        let steps = |place: [f64; 2]| place.map(|pixels| (pixels * GRID).floor() as i64);
        let [x, y] = steps([at.x, at.y]);
        let passes_to_the_right = |edge: &&Edge| {
            let ends = if edge.from[1] < edge.to[1] { [edge.from, edge.to] } else { [edge.to, edge.from] };
            let [[top_x, top], [bottom_x, bottom]] = ends.map(steps);
            (top..bottom).contains(&y) && (x - top_x) * (bottom - top) < (bottom_x - top_x) * (y - top)
        };
        let start = [x as f64 / GRID, y as f64 / GRID];
        let ray = AABB::from_corners(start, [Self::FARTHEST, start[1]]);
        self.edges().locate_in_envelope_intersecting(&ray).filter(passes_to_the_right).count() % 2 == 1
    }

    /// As polygons that are valid by the OGC's rules, which is how other programs expect them.
    pub fn polygons(&self) -> MultiPolygon {
        let mut overlay = Overlay::with_contours(&self.rings, &[]);
        overlay.options = IntOverlayOptions::ogc();
        let line = |ring: &Ring| ring.iter().copied().map(in_pixels).collect::<LineString>();
        let mut outlines = Vec::new();
        let mut holes = Vec::new();
        for shape in overlay.overlay(OverlayRule::Subject, FillRule::EvenOdd) {
            for (index, ring) in shape.into_iter().enumerate() {
                let polygon = Polygon::new(line(&ring), Vec::new());
                let area = doubled_area(&ring).abs();
                if index == 0 {
                    outlines.push((area, Self::from_rings(vec![ring]), polygon));
                } else {
                    holes.push((area, polygon));
                }
            }
        }
        // The library sometimes gives a hole to the wrong outline. It belongs to the smallest one around it.
        outlines.sort_by_key(|&(area, ..)| area);
        for (area, hole) in holes {
            let Some(inside) = hole.interior_point().map(|at| Point { x: at.x(), y: at.y() }) else { continue };
            if let Some((.., polygon)) =
                outlines.iter_mut().find(|outline| outline.0 > area && outline.1.contains(inside))
            {
                polygon.interiors_push(hole.into_inner().0);
            }
        }
        outlines.into_iter().rev().map(|(.., polygon)| polygon.orient(Direction::Default)).collect()
    }

    /// The share of each cell in a row that lies in the region. The cells lie between successive `borders`.
    pub(crate) fn shares_of_row(&self, borders: &[f64], top: f64, bottom: f64) -> Vec<f64> {
        // Each edge adds, with the sign of its direction, all that lies to its right. For the cells that it passes
        // through, that is a part. For those beyond, it is the same for all, so it is noted once and carried along.
        let cells = borders.len() - 1;
        let mut parts = vec![0.; cells];
        let mut carried = vec![0.; cells + 1];
        let row = AABB::from_corners([-Self::FARTHEST, top], [Self::FARTHEST, bottom]);
        for &Edge { from, to } in self.edges().locate_in_envelope_intersecting(&row) {
            let ends = [from[1], to[1]].map(|y| y.clamp(top, bottom));
            if ends[0] == ends[1] {
                continue;
            }
            let height = (ends[1] - ends[0]) / (bottom - top);
            let across = ends.map(|y| from[0] + (to[0] - from[0]) * (y - from[1]) / (to[1] - from[1]));
            let span = [across[0].min(across[1]), across[0].max(across[1])];
            let first = borders[1..].partition_point(|&right| right <= span[0]);
            let beyond = borders[..cells].partition_point(|&left| left < span[1]).max(first);
            for cell in first..beyond {
                parts[cell] += height * share_right_of(span, [borders[cell], borders[cell + 1]]);
            }
            carried[beyond] += height;
        }
        let mut carry = 0.;
        for (part, change) in parts.iter_mut().zip(carried) {
            carry += change;
            *part = (*part + carry).abs().min(1.);
        }
        parts
    }

    fn overlay(subject: &[Ring], clip: &[Ring], rule: OverlayRule, fill: FillRule) -> Self {
        // This is the library behind `geo`'s operations. Those ask it for OGC polygons, in which a hole that touches
        // another ring can turn the wrong way or be given to the wrong outline.
        Self::from_rings(Overlay::with_contours(subject, clip).overlay(rule, fill).into_iter().flatten().collect())
    }

    fn from_rings(rings: Vec<Ring>) -> Self {
        let corners = rings.iter().flatten().map(|&corner| [corner; 2]);
        let bounds = corners.reduce(|[low, high], [at, _]| {
            [IntPoint::new(low.x.min(at.x), low.y.min(at.y)), IntPoint::new(high.x.max(at.x), high.y.max(at.y))]
        });
        let bounds = bounds.map(|corners| corners.map(in_pixels).map(|[x, y]| Point { x, y }));
        Self { rings: rings.into(), edges: Arc::default(), bounds }
    }

    fn edges(&self) -> &RTree<Edge> {
        self.edges.get_or_init(|| {
            let all = self.rings.iter().flat_map(|ring| sides(ring));
            RTree::bulk_load(all.map(|(from, to)| Edge::new(in_pixels(from), in_pixels(to))).collect())
        })
    }

    /// Rings that fill the same places within the bounds of `other`, without their detail elsewhere. That keeps it
    /// quick to compare a large outline with thousands of small ones.
    fn rings_near(&self, other: &Self) -> Vec<Ring> {
        let Some([low, high]) = other.bounds else { return Vec::new() };
        let sides_passed = |corner: IntPoint| {
            let [x, y] = in_pixels(corner);
            u8::from(x < low.x) | u8::from(x > high.x) << 1 | u8::from(y < low.y) << 2 | u8::from(y > high.y) << 3
        };
        let shortened = |ring: &Ring| {
            let mut kept: Ring = Vec::new();
            for &corner in ring {
                // A detour that stays beyond one side of the bounds changes nothing within them.
                if let [.., before, last] = kept[..]
                    && sides_passed(before) & sides_passed(last) & sides_passed(corner) != 0
                {
                    kept.pop();
                }
                kept.push(corner);
            }
            kept
        };
        self.rings.iter().map(shortened).filter(|ring| ring.len() >= 3).collect()
    }
}

/// The share of a cell that lies to the right of an edge, which spans the cell's height and these columns.
fn share_right_of([from, to]: [f64; 2], [left, right]: [f64; 2]) -> f64 {
    let [enters, leaves] = [from, to].map(|x| x.clamp(left, right));
    let where_inside = (right - (enters + leaves) / 2.) / (right - left);
    if from == to { where_inside } else { ((enters - from).max(0.) + (leaves - enters) * where_inside) / (to - from) }
}

/// In square steps of the grid, and negative for a hole.
fn doubled_area(ring: &[IntPoint]) -> i128 {
    sides(ring).map(|(from, to)| i128::from(from.x) * i128::from(to.y) - i128::from(to.x) * i128::from(from.y)).sum()
}

fn sides<T: Copy>(ring: &[T]) -> impl Iterator<Item = (T, T)> {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

fn in_pixels(corner: IntPoint) -> [f64; 2] {
    [corner.x, corner.y].map(|steps| f64::from(steps) / GRID)
}

/// Cuts off what lies beyond the grid, by the method of Sutherland and Hodgman.
fn on_grid(mut ring: Vec<[f64; 2]>) -> Ring {
    for (axis, sign) in [(0, 1.), (0, -1.), (1, 1.), (1, -1.)] {
        let room = |corner: [f64; 2]| Region::FARTHEST - sign * corner[axis];
        let cut = |(from, to): ([f64; 2], [f64; 2])| {
            let along = room(from) / (room(from) - room(to));
            let crossing = [0, 1].map(|axis| from[axis] + along * (to[axis] - from[axis]));
            [(room(from) >= 0.).then_some(from), ((room(from) >= 0.) != (room(to) >= 0.)).then_some(crossing)]
        };
        ring = sides(&ring).flat_map(cut).flatten().collect();
    }
    let steps = |pixels: f64| (pixels.clamp(-Region::FARTHEST, Region::FARTHEST) * GRID).round() as i32;
    ring.into_iter().map(|[x, y]| IntPoint::new(steps(x), steps(y))).collect()
}

impl From<Region> for Vec<Vec<[f64; 2]>> {
    fn from(region: Region) -> Self {
        let closed = |ring: &Ring| ring.iter().chain(ring.first()).copied().map(in_pixels).collect();
        region.rings.iter().map(closed).collect()
    }
}

/// Takes the rings as they were stored. To make a region of any others, use [`Region::new`].
impl From<Vec<Vec<[f64; 2]>>> for Region {
    fn from(rings: Vec<Vec<[f64; 2]>>) -> Self {
        let opened = |mut ring: Vec<[f64; 2]>| {
            ring.pop();
            on_grid(ring)
        };
        Self::from_rings(rings.into_iter().map(opened).collect())
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        self.rings == other.rings
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Region").field("area", &self.area()).field("bounds", &self.bounds).finish()
    }
}

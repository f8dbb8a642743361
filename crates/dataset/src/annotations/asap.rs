//! ASAP's XML, whose coordinates are pixels of the whole of level 0.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail};
use geo::{Coord, Distance, Euclidean, Geometry, LineString, Rect};
use roxmltree::Node;

use super::{
    feature::{Feature, Visit, named, place, polygon},
    xml::{corners, elements},
};

/// How many straight lines stand for the curve between two points of a spline.
const SPLINE_STEPS: u32 = 16;

pub(super) fn read(path: &Path, root: Node, visit: Visit) -> Result<()> {
    let group_of = |node: Node| named(node.attribute("PartOfGroup").filter(|&group| group != "None")?);
    let parent_of: HashMap<String, String> =
        elements(root, "Group").filter_map(|group| named(group.attribute("Name")?).zip(group_of(group))).collect();
    for (index, annotation) in elements(root, "Annotation").enumerate() {
        let place = place(path, "annotation", index);
        let class = group_of(annotation);
        // The limit ends a circle of groups that are part of each other.
        let groups = std::iter::successors(class.as_ref(), |&group| parent_of.get(group)).skip(1).take(parent_of.len());
        visit(Feature {
            name: annotation.attribute("Name").and_then(named),
            parents: groups.cloned().collect(),
            geometries: geometries(annotation).with_context(|| place.clone())?,
            class,
            place,
            ..Feature::default()
        })?;
    }
    Ok(())
}

fn geometries(annotation: Node) -> Result<Vec<Geometry>> {
    let mut nodes: Vec<Node> = elements(annotation, "Coordinate").collect();
    nodes.sort_by_cached_key(|node| node.attribute("Order").and_then(|order| order.parse::<usize>().ok()));
    let corners = corners(nodes)?;
    Ok(match (annotation.attribute("Type").unwrap_or("Polygon"), &corners[..]) {
        (_, []) => Vec::new(),
        ("Dot" | "PointSet", _) => corners.iter().map(|&at| Geometry::Point(at.into())).collect(),
        ("Measurement", _) => vec![LineString(corners).into()],
        ("Rectangle", &[from, to]) => vec![Rect::new(from, to).to_polygon().into()],
        ("Polygon" | "Rectangle" | "None", _) => vec![polygon(corners)],
        ("Spline", _) => vec![polygon(spline(corners))],
        (other, _) => bail!("its type \"{other}\" is none that ASAP draws"),
    })
}

/// The closed centripetal Catmull-Rom spline through the points, which is the curve that ASAP shows.
fn spline(mut points: Vec<Coord>) -> Vec<Coord> {
    points.dedup_by(|a, b| Euclidean.distance(*a, *b) < 1e-6);
    if points.len() > 1 && Euclidean.distance(points[0], points[points.len() - 1]) < 1e-6 {
        points.pop();
    }
    if points.len() < 3 {
        return points;
    }
    let arc = |start: usize| {
        let around = [0, 1, 2, 3].map(|step| points[(start + step) % points.len()]);
        let [before, span, after] = [0, 1, 2].map(|at| Euclidean.distance(around[at], around[at + 1]).sqrt());
        let knots = [-before, 0., span, span + after];
        // This is Barry and Goldman's pyramid of linear interpolations.
        (0..SPLINE_STEPS).map(move |step| {
            let time = span * f64::from(step) / f64::from(SPLINE_STEPS);
            let between = |from: Coord, to: Coord, first: usize, last: usize| {
                from + (to - from) * ((time - knots[first]) / (knots[last] - knots[first]))
            };
            let lines = [0, 1, 2].map(|at| between(around[at], around[at + 1], at, at + 1));
            let curves = [0, 1].map(|at| between(lines[at], lines[at + 1], at, at + 2));
            between(curves[0], curves[1], 1, 2)
        })
    };
    (0..points.len()).flat_map(arc).collect()
}

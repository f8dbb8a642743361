//! The XML of Aperio's ImageScope. Each layer is a class, and coordinates are pixels of level 0.

use std::{f64::consts::TAU, path::Path};

use anyhow::{Context, Result, bail};
use geo::{BoundingRect, Coord, Distance, Euclidean, Geometry, Intersects, Length, LineString, Rect};
use roxmltree::Node;

use super::{
    feature::{Feature, Frame, Kind, Visit, is_loop, named, place, polygon},
    xml::{corners, elements},
};

const ELLIPSE_CORNERS: u32 = 360;
/// A stroke of the pen has many corners. A shape with fewer was clicked or computed, and is whole as it is.
const FEWEST_IN_STROKE: usize = 8;
/// One stroke continues another if the gap between them is at most this share of the shorter one's length.
const WIDEST_JOINT: f64 = 0.1;

pub(super) fn read(path: &Path, root: Node, visit: Visit) -> Result<()> {
    let mut count = 0;
    for (index, layer) in elements(root, "Annotation").enumerate() {
        let id = layer.attribute("Id").map_or((index + 1).to_string(), String::from);
        let class = layer.attribute("Name").and_then(named).unwrap_or(format!("Layer {id}"));
        let mut features = Vec::new();
        let mut strokes = Vec::new();
        for region in elements(layer, "Region") {
            let place = place(path, "region", count);
            count += 1;
            let corners = corners(elements(region, "Vertex")).with_context(|| place.clone())?;
            let attribute = || elements(region, "Attribute").find_map(|node| named(node.attribute("Value")?));
            let feature = Feature {
                kind: if region.attribute("NegativeROA") == Some("1") { Kind::Negative } else { Kind::Annotation },
                name: region.attribute("Text").and_then(named).or_else(attribute),
                class: Some(class.clone()),
                frame: Frame::ImageScope,
                place,
                ..Feature::default()
            };
            let tool = region.attribute("Type").unwrap_or("0");
            let line = LineString(corners);
            if tool == "0" && line.0.len() >= FEWEST_IN_STROKE && !is_loop(&line) {
                strokes.push((feature, line));
            } else {
                let geometries = geometries(tool, line.0).with_context(|| feature.place.clone())?;
                features.push(Feature { geometries, ..feature });
            }
        }
        features.extend(join(strokes));
        let bounds = |feature: &Feature| feature.geometries.first()?.bounding_rect();
        let drawn: Vec<Rect> = features.iter().filter(|one| one.kind != Kind::Negative).filter_map(bounds).collect();
        for mut feature in features {
            // Exclusions are often drawn in a layer of their own, and are then meant for the other layers.
            let is_near = |own: Rect| drawn.iter().any(|outline| outline.intersects(&own));
            if feature.kind == Kind::Negative && !bounds(&feature).is_some_and(is_near) {
                feature.class = None;
            }
            visit(feature)?;
        }
    }
    Ok(())
}

fn geometries(tool: &str, corners: Vec<Coord>) -> Result<Vec<Geometry>> {
    Ok(match (tool, &corners[..]) {
        (_, []) => Vec::new(),
        ("1", &[from, to]) => vec![Rect::new(from, to).to_polygon().into()],
        // These are the pen and the rectangle.
        ("0" | "1", _) => vec![polygon(corners)],
        ("2", &[from, to]) => vec![ellipse(Rect::new(from, to))],
        // These are the arrow and the ruler.
        ("3" | "4", _) => vec![LineString(corners).into()],
        // This is the counter.
        ("5", _) => corners.iter().map(|&at| Geometry::Point(at.into())).collect(),
        _ => bail!("ImageScope draws no region of type \"{tool}\" with {} vertices", corners.len()),
    })
}

fn ellipse(bounds: Rect) -> Geometry {
    let corner = |index: u32| {
        let (sine, cosine) = (TAU * f64::from(index) / f64::from(ELLIPSE_CORNERS)).sin_cos();
        bounds.center() + Coord { x: cosine * bounds.width() / 2., y: sine * bounds.height() / 2. }
    };
    polygon((0..ELLIPSE_CORNERS).map(corner).collect())
}

/// A large outline is drawn in several strokes, because the pen is lifted to move the view. Strokes that continue
/// each other are joined, and what then stays open is closed by a straight line.
fn join(mut strokes: Vec<(Feature, LineString)>) -> Vec<Feature> {
    let mut outlines = Vec::new();
    let mut lengths: Vec<f64> = strokes.iter().map(|(_, line)| Euclidean.length(line)).collect();
    while !strokes.is_empty() {
        let (mut feature, mut outline) = strokes.remove(0);
        let mut length = lengths.remove(0);
        // The outline grows from one end, and is then turned round to grow from the other.
        for _ in 0..2 {
            loop {
                let end = outline.0[outline.0.len() - 1];
                let own_gap = Euclidean.distance(end, outline.0[0]);
                let ends = strokes.iter().enumerate().filter(|(_, (other, _))| other.kind == feature.kind);
                let joints = ends.flat_map(|(index, (_, line))| {
                    [(line.0[0], false), (line.0[line.0.len() - 1], true)]
                        .map(|(start, is_reversed)| (Euclidean.distance(end, start), index, is_reversed))
                });
                let near =
                    joints.filter(|&(gap, index, _)| gap < own_gap.min(WIDEST_JOINT * length.min(lengths[index])));
                let Some((_, index, is_reversed)) = near.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
                let (other, mut line) = strokes.remove(index);
                if is_reversed {
                    line.0.reverse();
                }
                outline.0.append(&mut line.0);
                length += lengths.remove(index);
                feature.name = feature.name.or(other.name);
            }
            outline.0.reverse();
        }
        outlines.push(Feature { geometries: vec![polygon(outline.0)], ..feature });
    }
    outlines
}

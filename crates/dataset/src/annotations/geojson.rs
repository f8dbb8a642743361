//! GeoJSON as QuPath writes it, now and before: a collection, a bare list of features, or one alone.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use geo::{CoordsIter, Geometry, Polygon, Translate};
use serde::Deserialize;
use serde_json::Value;
use whyslide_slide::Point;

use super::{Shape, Sheet, UNCLASSIFIED, read_json};

/// Far beyond any slide, and small enough for exact geometry.
const FARTHEST: f64 = 1e8;

struct Object {
    geometry: Geometry,
    class: Option<String>,
    name: Option<String>,
    is_detection: bool,
    place: String,
}

/// `geojson` panics on a position with fewer than two numbers.
fn is_complete(json: &Value) -> bool {
    match json {
        Value::Array(items) if items.iter().all(Value::is_number) => items.len() >= 2,
        Value::Array(items) => items.iter().all(is_complete),
        Value::Object(members) => members.values().all(is_complete),
        _ => true,
    }
}

fn geometry(json: &Value) -> Result<Geometry> {
    ensure!(is_complete(json), "a position lacks its x or y");
    Ok(geojson::Geometry::deserialize(json)?.try_into()?)
}

fn objects(path: &Path, json: &Value) -> Result<Vec<Object>> {
    let features = json.get("features").unwrap_or(json).as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    let object = |(index, feature): (usize, &Value)| {
        let (place, properties) = (format!("{}, feature {}", path.display(), index + 1), &feature["properties"]);
        let geometry = geometry(feature.get("geometry").unwrap_or(feature))
            .with_context(|| format!("{place}: it has no valid geometry"))?;
        ensure!(
            geometry.coords_iter().all(|at| at.x.abs().max(at.y.abs()) <= FARTHEST),
            "{place}: it lies far outside any slide"
        );
        let classification = &properties["classification"];
        let derived = classification["names"]
            .as_array()
            .map(|names| names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": "));
        let class = classification["name"].as_str().or(classification.as_str()).map(String::from).or(derived);
        let kind = [&properties["objectType"], &properties["object_type"], &feature["id"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or_default();
        let is_detection =
            ["detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject"].contains(&kind);
        Ok(Object { geometry, class, name: properties["name"].as_str().map(String::from), is_detection, place })
    };
    features.iter().enumerate().map(object).collect()
}

/// The points, lines and polygons that a geometry is made of.
fn parts(geometry: Geometry) -> Vec<Geometry> {
    match geometry {
        Geometry::MultiPoint(all) => all.into_iter().map(Into::into).collect(),
        Geometry::MultiLineString(all) => all.into_iter().map(Into::into).collect(),
        Geometry::MultiPolygon(all) => all.into_iter().map(Into::into).collect(),
        Geometry::GeometryCollection(all) => all.into_iter().flat_map(parts).collect(),
        single => vec![single],
    }
}

pub(super) fn read_marks(path: &Path, json: &Value) -> Result<Sheet> {
    let mut shapes = Vec::new();
    for Object { geometry, class, place, .. } in objects(path, json)? {
        // The parts of one outline, such as a telophase's halves, are one figure; many points are many.
        let figures = if matches!(geometry, Geometry::MultiPolygon(_)) { vec![geometry] } else { parts(geometry) };
        for figure in figures {
            shapes.push(Shape::around(figure.coords_iter().map(|at| [at.x, at.y]), class.as_deref(), place.clone())?);
        }
    }
    Ok(Sheet { less_offset: true, ..Sheet::named_after(path, shapes) })
}

/// The polygons of a file, moved by the slide's `offset` into level 0. Where they are of several classes, `wanted`
/// must choose among those, or among their names. A file with no features gives none.
pub fn read_polygons(path: &Path, wanted: &[String], offset: Point) -> Result<Vec<Polygon>> {
    let all = objects(path, &read_json(path)?)?;
    let is_empty = all.is_empty();
    let outlines = |object: &Object| {
        parts(object.geometry.clone()).into_iter().filter_map(|part| Polygon::try_from(part).ok()).collect::<Vec<_>>()
    };
    let mut areas: Vec<_> = all
        .into_iter()
        .map(|object| (outlines(&object), object))
        .filter(|(outlines, _)| !outlines.is_empty())
        .collect();
    ensure!(is_empty || !areas.is_empty(), "{} has points or lines, but no polygon", path.display());
    // An export of everything also holds the cells detected inside the annotations.
    if areas.iter().any(|(_, object)| !object.is_detection) {
        areas.retain(|(_, object)| !object.is_detection);
    }
    let class_of = |object: &Object| object.class.clone().unwrap_or(UNCLASSIFIED.into());
    let classes: BTreeSet<String> = areas.iter().map(|(_, object)| class_of(object).to_lowercase()).collect();
    let listed = Vec::from_iter(classes.iter().cloned()).join(", ");
    ensure!(
        !wanted.is_empty() || classes.len() <= 1,
        "{} has polygons of several classes ({listed}): choose with --region-class",
        path.display()
    );
    let is_wanted = |object: &Object| {
        let names = [Some(class_of(object)), object.name.clone()];
        wanted.is_empty()
            || names
                .iter()
                .flatten()
                .any(|name| wanted.iter().any(|wanted| wanted.trim().to_lowercase() == name.to_lowercase()))
    };
    areas.retain(|(_, object)| is_wanted(object));
    if areas.is_empty() && !is_empty {
        bail!("{} has no polygon of class {}, only: {listed}", path.display(), wanted.join(" or "));
    }
    Ok(areas
        .into_iter()
        .flat_map(|(outlines, _)| outlines)
        .map(|outline| outline.translate(offset.x, offset.y))
        .collect())
}

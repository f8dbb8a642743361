//! GeoJSON as QuPath and other tools write it: a collection, a bare list of features, or one feature or geometry.

use std::{fmt, path::Path};

use anyhow::{Context, Result, bail};
use geo::{Coord, Geometry, LineString, MultiPolygon, Polygon};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{
    feature::{Feature, Frame, Kind, Visit, named, place},
    json,
};
use crate::table::plain;

/// The properties in which tools keep an object's class, without case or punctuation. The first that is there holds.
const CLASS: [&str; 11] = [
    "classification",
    "classificationname",
    "class",
    "classname",
    "label",
    "labelname",
    "category",
    "categoryname",
    "tissuetype",
    "group",
    "type",
];

/// The error of a JSON file that is in COCO's format instead.
#[derive(Debug)]
pub(super) struct IsCoco;

impl fmt::Display for IsCoco {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("it has a list of \"annotations\", as COCO does, so it is not GeoJSON")
    }
}

impl std::error::Error for IsCoco {}

/// A feature of a kind that `is_wanted` refuses is passed over without a look at its coordinates.
pub(super) fn read(path: &Path, is_wanted: &dyn Fn(Kind) -> bool, visit: Visit) -> Result<()> {
    let mut reader = Reader { path, is_wanted, visit, count: 0, failure: None };
    let outcome = json::read(path, &mut reader)?;
    match reader.failure {
        Some(error) => Err(error),
        None => outcome.map_err(|error| {
            let format = if error.is_data() { "GeoJSON" } else { "JSON" };
            anyhow::Error::new(error).context(format!("{} is not valid {format}", path.display()))
        }),
    }
}

struct Reader<'a> {
    path: &'a Path,
    is_wanted: &'a dyn Fn(Kind) -> bool,
    visit: Visit<'a>,
    count: usize,
    /// Why the reading was stopped. Serde would keep only its text.
    failure: Option<anyhow::Error>,
}

impl Reader<'_> {
    fn stop<E: Error>(&mut self, error: anyhow::Error) -> E {
        self.failure = Some(error);
        E::custom("stopped")
    }

    fn emit(&mut self, geometry: Option<RawGeometry>, properties: Properties, id: &Value) -> Result<()> {
        let place = place(self.path, "feature", self.count);
        self.count += 1;
        // Before version 0.3, QuPath gave the kind of object as its id.
        let kind = match &*plain(properties.object_type.as_str().or(id.as_str()).unwrap_or_default()) {
            "cell" | "pathcellobject" => Kind::Cell,
            "detection" | "tile" | "pathdetectionobject" | "pathtileobject" => Kind::Detection,
            "tmacore" | "tmacoreobject" if properties.is_missing => Kind::MissingCore,
            "tmacore" | "tmacoreobject" => Kind::Core,
            _ => Kind::Annotation,
        };
        let Some(geometry) = geometry.filter(|_| (self.is_wanted)(kind)) else { return Ok(()) };
        let geometries = geometry.parse().with_context(|| format!("{place}: it has no valid geometry"))?;
        let class = properties.classes.into_iter().flatten().next();
        // In QuPath, "Tumor: Positive" is derived from "Tumor".
        let parents =
            class.iter().flat_map(|class| class.rmatch_indices(':').filter_map(|(at, _)| named(&class[..at])));
        let frame = Frame::ScannedArea;
        (self.visit)(Feature {
            kind,
            name: properties.name,
            parents: parents.collect(),
            class,
            geometries,
            frame,
            place,
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a feature or a list of features")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut features: A) -> Result<(), A::Error> {
        while features.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    /// The members may come in any order, so only at the end is it known what kind of object this is.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut is_collection = false;
        let mut geometry: Option<Option<RawGeometry>> = None;
        let mut bare = RawGeometry::default();
        let mut properties: Option<Properties> = None;
        let mut id = Value::Null;
        while let Some(key) = members.next_key::<String>()? {
            match &*key {
                "features" => {
                    is_collection = true;
                    members.next_value_seed(&mut *self)?;
                }
                "annotations" if !is_collection && self.count == 0 => {
                    return Err(self.stop(anyhow::Error::new(IsCoco).context(self.path.display().to_string())));
                }
                "geometry" => geometry = Some(members.next_value()?),
                "properties" => properties = members.next_value()?,
                "id" => id = members.next_value()?,
                "type" => bare.r#type = members.next_value()?,
                "coordinates" => bare.coordinates = members.next_value()?,
                "geometries" => bare.geometries = members.next_value()?,
                _ => members.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        if is_collection {
            return Ok(());
        }
        self.emit(geometry.unwrap_or(Some(bare)), properties.unwrap_or_default(), &id).map_err(|error| self.stop(error))
    }
}

/// The few properties that matter. A cell may have hundreds of measurements besides.
#[derive(Default)]
struct Properties {
    /// In the order of [`CLASS`].
    classes: [Option<String>; CLASS.len()],
    name: Option<String>,
    object_type: Value,
    is_missing: bool,
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Properties {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a feature's properties")
    }

    /// R and MATLAB write an empty object as an empty list.
    fn visit_seq<A: SeqAccess<'de>>(self, _: A) -> Result<Self, A::Error> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            match &*plain(&key) {
                "name" => self.name = text_of(&members.next_value()?),
                "objecttype" => self.object_type = members.next_value()?,
                "ismissing" => self.is_missing = text_of(&members.next_value()?).is_some_and(|is| is == "true"),
                key => match CLASS.iter().position(|&known| known == key) {
                    Some(rank) => self.classes[rank] = text_of(&members.next_value()?),
                    None => members.next_value::<IgnoredAny>().map(drop)?,
                },
            }
        }
        Ok(self)
    }
}

/// A name may be text, a number, the parts of a derived class, or an object that holds one of those.
fn text_of(json: &Value) -> Option<String> {
    match json {
        Value::Null => None,
        // This is what `NaN` is read as, and pandas writes that for an empty cell.
        Value::String(text) => named(text).filter(|text| text != json::NAN),
        Value::Array(parts) => named(&parts.iter().filter_map(text_of).collect::<Vec<_>>().join(": ")),
        Value::Object(members) => {
            ["name", "names", "value", "label"].iter().find_map(|&key| text_of(members.get(key)?))
        }
        Value::Number(_) | Value::Bool(_) => Some(json.to_string()),
    }
}

/// A geometry whose coordinates are still text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RawGeometry {
    r#type: String,
    coordinates: Option<Box<RawValue>>,
    geometries: Vec<RawGeometry>,
}

type Position = Vec<f64>;

impl RawGeometry {
    /// Leaves out whatever is empty: QuPath saves a points object from which all points were deleted.
    fn parse(&self) -> Result<Vec<Geometry>> {
        let mut found = Vec::new();
        match &*self.r#type {
            "Point" => found.extend(points(&[self.coordinates()?])?),
            "MultiPoint" => found.extend(points(&self.coordinates::<Vec<_>>()?)?),
            "LineString" => found.extend(lines(&[self.coordinates()?])?.into_iter().map(Geometry::from)),
            "MultiLineString" => found.extend(lines(&self.coordinates::<Vec<_>>()?)?.into_iter().map(Geometry::from)),
            "Polygon" => found.extend(polygons(&[self.coordinates()?])?),
            "MultiPolygon" => found.extend(polygons(&self.coordinates::<Vec<_>>()?)?),
            "GeometryCollection" => {
                for part in &self.geometries {
                    found.extend(part.parse()?);
                }
            }
            other => bail!("its type is \"{other}\""),
        }
        Ok(found)
    }

    fn coordinates<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let text = self.coordinates.as_ref().context("it has no coordinates")?.get();
        // Serde's own message would give a line and column within the coordinates alone.
        serde_json::from_str(text).ok().with_context(|| format!("its coordinates are not those of a {}", self.r#type))
    }
}

fn corner(position: &Position) -> Result<Coord> {
    let [x, y, ..] = position[..] else { bail!("a position lacks its x or y") };
    Ok(Coord { x, y })
}

fn points(positions: &[Position]) -> Result<Vec<Geometry>> {
    positions.iter().filter(|at| !at.is_empty()).map(|at| Ok(Geometry::Point(corner(at)?.into()))).collect()
}

fn lines(lines: &[Vec<Position>]) -> Result<Vec<LineString>> {
    lines.iter().filter(|line| !line.is_empty()).map(|line| line.iter().map(corner).collect()).collect()
}

fn polygons(polygons: &[Vec<Vec<Position>>]) -> Result<Option<Geometry>> {
    let mut found = Vec::new();
    for rings in polygons {
        let mut rings = lines(rings)?.into_iter();
        if let Some(outline) = rings.next() {
            found.push(Polygon::new(outline, rings.collect()));
        }
    }
    Ok((!found.is_empty()).then(|| MultiPolygon(found).into()))
}

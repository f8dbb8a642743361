//! GeoJSON as QuPath reads it.

use anyhow::Result;
use geo::{Polygon, Rect, Translate};
use geojson::{Feature, FeatureCollection, Geometry};
use serde_json::{Value, json};
use whyslide_slide::Point;

pub(crate) struct Class<'a> {
    /// "detection" or "annotation".
    pub object_type: &'static str,
    pub name: &'a str,
    pub colour: [u8; 3],
}

impl Class<'_> {
    /// `outline` is in level 0, and QuPath's coordinates are less the slide's `offset`.
    /// QuPath refuses nulls, so a measurement without a value is left out.
    pub fn feature(&self, outline: &Polygon, offset: Point, measurements: &[(&str, Option<f64>)]) -> Feature {
        let measurements: Value = measurements
            .iter()
            .filter_map(|&(name, value)| Some((name, value.filter(|value| value.is_finite())?)))
            .collect();
        let classification = json!({ "name": self.name, "color": self.colour });
        let properties =
            json!({ "objectType": self.object_type, "classification": classification, "measurements": measurements });
        Feature {
            geometry: Some(Geometry::from(&outline.translate(-offset.x, -offset.y))),
            properties: properties.as_object().cloned(),
            ..Feature::default()
        }
    }
}

pub(crate) fn encode(features: impl Iterator<Item = Feature>) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&features.collect::<FeatureCollection>())?)
}

pub(crate) fn rectangle(window: crate::Window) -> Polygon {
    let [from, to] = window.corners();
    Rect::new((from.x, from.y), (to.x, to.y)).to_polygon()
}

//! GeoJSON as QuPath reads it.

use anyhow::Result;
use geo::{Polygon, Rect, Translate};
use geojson::{Feature, FeatureCollection, Geometry};
use serde_json::{Value, json};
use whyslide_predictions::Window;
use whyslide_slide::{Microns, Point, Scale};

pub(crate) const MITOSIS: Class = Class { object_type: "detection", name: "Mitosis", colour: [0, 114, 178] };
pub(crate) const HOTSPOT: Class = Class { object_type: "annotation", name: "Hotspot", colour: [0, 0, 0] };
/// Half the side of the square drawn around a figure.
const MARK: Microns = Microns(6.25);

pub(crate) struct Class<'a> {
    /// "detection" or "annotation".
    pub object_type: &'static str,
    pub name: &'a str,
    pub colour: [u8; 3],
}

impl Class<'_> {
    /// `outline` is in level 0. QuPath counts from where the scan starts, so the slide's `offset` is subtracted.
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

pub(crate) fn rectangle(window: Window) -> Polygon {
    let [from, to] = window.corners();
    Rect::new((from.x, from.y), (to.x, to.y)).to_polygon()
}

pub(crate) fn square(at: Point, scale: Scale) -> Polygon {
    let [across, down] = [scale.x, scale.y].map(|mpp| MARK.0 / mpp);
    rectangle(Window { x: at.x - across, y: at.y - down, width: 2. * across, height: 2. * down })
}

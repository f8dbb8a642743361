//! Annotation files of other tools. The readers give shapes and their classes, and know nothing of what those mean.

mod asap;
mod coco;
mod csv;
mod feature;
mod geojson;
mod imagescope;
mod json;
mod shape;
mod voc;
mod xml;

use std::path::Path;

use anyhow::{Result, bail};
pub(crate) use csv::has_shapes;
pub(crate) use feature::{Feature, Frame, Kind, Visit};
use geo::CoordsIter;
use roxmltree::Node;
pub(crate) use shape::{ImageShapes, Shape, UNCLASSIFIED};

use crate::names::extension;

pub(crate) fn is_document(path: &Path) -> bool {
    ["json", "geojson", "xml"].contains(&&*extension(path))
}

/// Reads GeoJSON, or the XML of ASAP or ImageScope. Only features of the kinds that are wanted are visited.
pub(crate) fn read_features(path: &Path, is_wanted: &dyn Fn(Kind) -> bool, visit: Visit) -> Result<()> {
    if extension(path) != "xml" {
        return geojson::read(path, is_wanted, visit);
    }
    let visit = &mut |feature: Feature| if is_wanted(feature.kind) { visit(feature) } else { Ok(()) };
    xml::with_root(path, |root| xml_features(path, root, visit))
}

fn xml_features(path: &Path, root: Node, visit: Visit) -> Result<()> {
    match root.tag_name().name() {
        "ASAP_Annotations" => asap::read(path, root, visit),
        "Annotations" => imagescope::read(path, root, visit),
        other => bail!("{} starts with <{other}>, so it is not the XML of ASAP or ImageScope", path.display()),
    }
}

/// Reads marked cells in any format. Formats that can hold every cell of a slide drop a shape as soon as `is_wanted`
/// refuses it.
pub(crate) fn read_shapes(path: &Path, is_wanted: &dyn Fn(&Shape) -> Result<bool>) -> Result<Vec<ImageShapes>> {
    let mut found = ImageShapes::named_after(path, Vec::new());
    let visit = &mut |feature: Feature| {
        found.frame = feature.frame;
        // Each point is a cell. The parts of one multipolygon, such as the halves of a telophase, are one cell.
        for geometry in &feature.geometries {
            let corners = geometry.coords_iter().map(|at| [at.x, at.y]);
            let shape = Shape::around(corners, feature.class.as_deref(), feature.place.clone())?;
            if feature.kind != Kind::Negative && is_wanted(&shape)? {
                found.shapes.get_or_insert_default().push(shape);
            }
        }
        Ok(())
    };
    match &*extension(path) {
        "csv" | "tsv" | "txt" => csv::read(path),
        "json" | "geojson" => {
            match geojson::read(path, &|kind| !matches!(kind, Kind::Core | Kind::MissingCore), visit) {
                Ok(()) => Ok(vec![found]),
                Err(error) if error.is::<geojson::IsCoco>() => coco::read(path),
                Err(error) => Err(error),
            }
        }
        "xml" => {
            let boxes = xml::with_root(path, |root| match root.tag_name().name() {
                "annotation" => voc::read(path, root).map(Some),
                _ => xml_features(path, root, visit).map(|()| None),
            })?;
            Ok(vec![boxes.unwrap_or(found)])
        }
        _ => bail!(
            "{} is not a dataset, nor a CSV, GeoJSON, COCO, ASAP, ImageScope or VOC annotation file",
            path.display()
        ),
    }
}

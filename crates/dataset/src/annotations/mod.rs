//! Annotation files of other tools. Each format's reader gives sheets of shapes, and knows nothing of their meaning.

mod coco;
mod csv;
mod geojson;
mod xml;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
pub(crate) use csv::has_shapes;
pub use geojson::read_polygons;
use whyslide_slide::Point;

use crate::{Split, table::read_text};

/// What a shape without a class is called, in messages and on the command line.
pub(crate) const UNCLASSIFIED: &str = "unclassified";

/// A point, or the box around anything larger.
pub(crate) struct Shape {
    pub class: String,
    pub centre: Point,
    /// The box's longer side, in pixels.
    pub size: f64,
    /// Where it stands in its file, for messages.
    pub place: String,
}

impl Shape {
    fn around(corners: impl IntoIterator<Item = [f64; 2]>, class: Option<&str>, place: String) -> Result<Self> {
        let corners: Vec<[f64; 2]> = corners.into_iter().collect();
        ensure!(
            !corners.is_empty() && corners.as_flattened().iter().all(|at| at.is_finite()),
            "{place}: it has no valid coordinates"
        );
        let extreme = |axis: usize, pick: fn(f64, f64) -> f64| {
            corners.iter().map(|corner| corner[axis]).fold(corners[0][axis], pick)
        };
        let ([left, top], [right, bottom]) =
            ([0, 1].map(|axis| extreme(axis, f64::min)), [0, 1].map(|axis| extreme(axis, f64::max)));
        let class = class.map(str::trim).filter(|class| !class.is_empty()).unwrap_or(UNCLASSIFIED).into();
        Ok(Self {
            class,
            centre: Point { x: (left + right) / 2., y: (top + bottom) / 2. },
            size: (right - left).max(bottom - top),
            place,
        })
    }
}

/// What a file says of one image.
#[derive(Default)]
pub(crate) struct Sheet {
    /// The image's name or relative path, perhaps without its extension or with another.
    pub image: String,
    /// `None` for an image that the file lists but nobody labelled.
    pub shapes: Option<Vec<Shape>>,
    pub split: Option<Split>,
    /// The size of the image that was annotated, where the file says.
    pub size: Option<(u32, u32)>,
    /// Whether coordinates leave out the slide's bounds offset, as QuPath's do.
    pub less_offset: bool,
}

impl Sheet {
    /// For a file that is named after its image.
    fn named_after(path: &Path, shapes: Vec<Shape>) -> Self {
        Self {
            image: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            shapes: Some(shapes),
            ..Self::default()
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn is_table(path: &Path) -> bool {
    ["csv", "tsv"].contains(&&*extension(path))
}

pub(crate) fn is_document(path: &Path) -> bool {
    ["json", "geojson", "xml"].contains(&&*extension(path))
}

fn read_json(path: &Path) -> Result<serde_json::Value> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("{} is not valid JSON", path.display()))
}

pub(crate) fn read_sheets(path: &Path) -> Result<Vec<Sheet>> {
    match &*extension(path) {
        "xml" => xml::read(path).map(|sheet| vec![sheet]),
        "json" | "geojson" => match read_json(path)? {
            json if json.get("annotations").is_some() => coco::read(path, json),
            json => geojson::read_marks(path, &json).map(|sheet| vec![sheet]),
        },
        "csv" | "tsv" | "txt" => csv::read(path),
        _ => bail!("{} is not a dataset, nor a CSV, GeoJSON, COCO, ASAP or VOC annotation file", path.display()),
    }
}

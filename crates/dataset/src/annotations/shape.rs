//! Marked cells as a file gives them, before their classes mean anything.

use std::path::Path;

use anyhow::{Result, ensure};
use whyslide_slide::Point;

use super::feature::Frame;
use crate::Split;

/// What a shape without a class is called, in messages and settings.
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
    pub(super) fn around(
        corners: impl IntoIterator<Item = [f64; 2]>,
        class: Option<&str>,
        place: String,
    ) -> Result<Self> {
        let corners: Vec<[f64; 2]> = corners.into_iter().collect();
        ensure!(
            !corners.is_empty() && corners.as_flattened().iter().all(|at| at.is_finite()),
            "{place}: it has no valid coordinates"
        );
        let extreme = |axis: usize, pick: fn(f64, f64) -> f64| {
            corners.iter().map(|corner| corner[axis]).fold(corners[0][axis], pick)
        };
        let [left, top] = [0, 1].map(|axis| extreme(axis, f64::min));
        let [right, bottom] = [0, 1].map(|axis| extreme(axis, f64::max));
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
pub(crate) struct ImageShapes {
    /// The image's name or relative path, perhaps without its extension or with another.
    pub image: String,
    /// `None` for an image that the file lists but nobody labelled.
    pub shapes: Option<Vec<Shape>>,
    pub split: Option<Split>,
    /// The size of the image that was annotated, where the file says.
    pub size: Option<(u32, u32)>,
    pub frame: Frame,
}

impl ImageShapes {
    /// For a file that is named after its image.
    pub(super) fn named_after(path: &Path, shapes: Vec<Shape>) -> Self {
        Self {
            image: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            shapes: Some(shapes),
            ..Self::default()
        }
    }
}

//! Tables with a row for each point or box.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};

use super::shape::{ImageShapes, Shape};
use crate::table::{NoHeader, Table};

/// Boxes come first, since a table of boxes may give their centres too.
const GEOMETRIES: [&[&str]; 4] =
    [&["xmin", "ymin", "xmax", "ymax"], &["x1", "y1", "x2", "y2"], &["left", "top", "right", "bottom"], &["x", "y"]];
const IMAGE: [&str; 5] = ["image", "filename", "file", "slide", "imagename"];
const CLASS: [&str; 4] = ["label", "class", "classification", "category"];

/// Whether the table has columns of coordinates. A table that cannot be read counts, so that its fault is reported.
pub(crate) fn has_shapes(path: &Path) -> bool {
    !Table::read_any(path, &GEOMETRIES).is_err_and(|error| error.is::<NoHeader>())
}

pub(super) fn read(path: &Path) -> Result<Vec<ImageShapes>> {
    let (table, geometry) = Table::read_any(path, &GEOMETRIES)?;
    let image = table.first_of(&IMAGE)?;
    let class = table.first_of(&CLASS)?;
    ensure!(
        geometry.len() == 4 || table.first_of(&["width", "w"])?.is_none(),
        "{} has x, y and a width, so x and y could be a corner or a centre: \
         give xmin, ymin, xmax and ymax, or leave the width out",
        path.display()
    );
    let mut images = if image.is_none() { vec![ImageShapes::named_after(path, Vec::new())] } else { Vec::new() };
    let mut index_of = HashMap::new();
    for row in table.rows() {
        let numbers = geometry.iter().map(|column| row.number(column)).collect::<Result<Vec<_>>>()?;
        let shape = Shape::around(
            numbers.as_chunks().0.iter().copied(),
            class.map(|column| row.text(column)).transpose()?,
            row.place(),
        )?;
        let index = image.map(|column| row.text(column)).transpose()?.map_or(0, |name| {
            *index_of.entry(name.to_owned()).or_insert_with(|| {
                images.push(ImageShapes { image: name.into(), ..ImageShapes::default() });
                images.len() - 1
            })
        });
        images[index].shapes.get_or_insert_default().push(shape);
    }
    Ok(images)
}

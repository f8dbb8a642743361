//! COCO, and MIDOG's variant of it, whose boxes are two corners and whose splits are in a table near it.

use std::{collections::HashMap, marker::PhantomData, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    json,
    shape::{ImageShapes, Shape},
};
use crate::{
    Split,
    table::{Table, is_table},
};

#[derive(Deserialize)]
struct Coco {
    #[serde(default)]
    info: Value,
    images: Vec<Image>,
    categories: Vec<Category>,
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    /// Some writers give these a decimal point.
    width: Option<f64>,
    height: Option<f64>,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: String,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: Value,
    bbox: [f64; 4],
}

/// Ids may be numbers or text, and a table may pad them with zeros or give them a decimal point.
fn key(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), Into::into).trim_end_matches(".0").trim_start_matches('0').into()
}

pub(super) fn read(path: &Path) -> Result<Vec<ImageShapes>> {
    let coco: Coco =
        json::read(path, PhantomData)?.with_context(|| format!("{} is not a COCO file", path.display()))?;
    let is_midog = ["midog", "mitosis domain generali"]
        .iter()
        .any(|name| coco.info["description"].to_string().to_lowercase().contains(name));
    let splits = if is_midog { split_table(path)? } else { None };
    let classes: HashMap<String, &str> =
        coco.categories.iter().map(|category| (key(&category.id), category.name.as_str())).collect();
    let index_of: HashMap<String, usize> = coco.images.iter().map(|image| key(&image.id)).zip(0..).collect();
    ensure!(index_of.len() == coco.images.len(), "{} gives two images one id", path.display());
    let unmarked = |image: &Image| {
        let split = splits.as_ref().and_then(|splits| splits.get(&key(&image.id)).copied());
        // Only the split table can tell an image without mitoses from one that nobody labelled.
        ImageShapes {
            image: image.file_name.clone(),
            shapes: split.map(|_| Vec::new()),
            split,
            size: image.width.zip(image.height).map(|(width, height)| (width as u32, height as u32)),
            ..ImageShapes::default()
        }
    };
    let mut images: Vec<ImageShapes> = coco.images.iter().map(unmarked).collect();
    for (index, Annotation { image_id, category_id, bbox: [left, top, third, fourth] }) in
        coco.annotations.iter().enumerate()
    {
        let place = format!("{}, annotation {}", path.display(), index + 1);
        let image = &mut images
            [*index_of.get(&key(image_id)).with_context(|| format!("{place}: there is no image {image_id}"))?];
        ensure!(splits.is_none() || image.split.is_some(), "{place}: the split table does not list image {image_id}");
        let class =
            classes.get(&key(category_id)).with_context(|| format!("{place}: there is no category {category_id}"))?;
        let far = if is_midog { [*third, *fourth] } else { [left + third, top + fourth] };
        image.shapes.get_or_insert_default().push(Shape::around([[*left, *top], far], Some(class), place)?);
    }
    Ok(images)
}

/// MIDOG++'s `datasets_xvalidation.csv`, under any name in the same folder, or under that name in the folder
/// above, where its makers publish it.
fn split_table(coco: &Path) -> Result<Option<HashMap<String, Split>>> {
    let folder = std::path::absolute(coco)?.parent().map(Path::to_owned).unwrap_or_default();
    let is_named = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("xvalidation"));
    let above = folder.parent().map(|above| above.join("datasets_xvalidation.csv")).filter(|path| path.exists());
    for path in whyslide_store::entries(&folder)?.iter().chain(&above).filter(|path| is_table(path)) {
        // Passing over a damaged split table would put the test images into training.
        let table = match Table::read(path, &["slide", "dataset"]) {
            Err(_) if !is_named(path) => continue,
            table => table?,
        };
        let entry = |row: crate::table::Row| {
            Ok((key(&row.text("slide")?.into()), row.text("dataset")?.parse().map_err(|cause| row.error(cause))?))
        };
        return table.rows().map(entry).collect::<Result<_>>().map(Some);
    }
    Ok(None)
}

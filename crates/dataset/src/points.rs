//! Datasets of marked cells.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use whyslide_store::entries;

use crate::{
    MarkOptions, MarkedImage,
    annotations::{has_shapes, is_document, read_shapes},
    kinds::{KINDS, read_kinds},
    listing::{read_listing, source_name},
    matching::{ImageSet, LISTING},
    table::{Table, is_table},
};

const POINTS: &str = "points.csv";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MarkedImages {
    pub images: Vec<MarkedImage>,
    /// Images that nobody labelled. They are left out, since they may well hold mitoses.
    pub unlabelled: Vec<String>,
}

/// Whether this is a table or an annotation file, or a folder with `images.csv`.
pub fn is_marked_dataset(path: &Path) -> bool {
    path.join(LISTING).exists() || is_table(path) || is_document(path)
}

/// `dataset` is a folder with `images.csv` and `points.csv`, a folder of annotation files, or one such file.
pub fn read_marked_images(dataset: &Path, options: &MarkOptions) -> Result<MarkedImages> {
    ensure!(dataset.exists(), "{} does not exist", dataset.display());
    let folder = if dataset.is_dir() { dataset } else { dataset.parent().unwrap_or(dataset) };
    let listing = folder
        .join(LISTING)
        .exists()
        .then(|| read_listing(&Table::read(&folder.join(LISTING), &["image"])?, options.scale))
        .transpose()?;
    let files =
        if dataset.is_dir() || dataset.ends_with(LISTING) { annotation_files(folder)? } else { vec![dataset.into()] };
    ensure!(
        !files.is_empty(),
        "{} is not a dataset: it has no {POINTS}, and no GeoJSON, COCO, ASAP, ImageScope, VOC or CSV annotations",
        dataset.display()
    );

    // In this format, to list an image is to say that it was labelled, even if it has no mark.
    let is_native = listing.is_some() && files[0].ends_with(POINTS);
    let mut set = match listing {
        Some(listing) => ImageSet::listed(listing, is_native, options),
        None => ImageSet::near(files[0].parent().unwrap_or(folder), source_name(folder)?, options)?,
    };
    let mut unlabelled = Vec::new();
    for file in &files {
        for found in read_shapes(file, &|shape| Ok(options.label(shape)?.is_some()))? {
            if found.shapes.is_some() {
                set.mark(file, found)?;
            } else {
                unlabelled.push(found.image);
            }
        }
    }
    let mut images = Vec::new();
    for (listed, marks) in set.into_images() {
        match marks {
            Some(marks) => images.push(MarkedImage { listed, marks }),
            None if dataset.is_dir() && !unlabelled.contains(&listed.name) => unlabelled.push(listed.name),
            None => {}
        }
    }
    ensure!(!images.is_empty(), "{} marks no image", dataset.display());
    if is_native && folder.join(KINDS).exists() {
        let mitoses = images.iter().map(|image| (image.path.clone(), image.mitoses().count())).collect();
        let mut kinds = read_kinds(&Table::read(&folder.join(KINDS), &["image", "atypical"])?, &mitoses)?;
        for image in &mut images {
            image.listed.kind = kinds.remove(&image.path);
        }
    }
    Ok(MarkedImages { images, unlabelled })
}

fn annotation_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join(POINTS).exists() {
        return Ok(vec![folder.join(POINTS)]);
    }
    for place in
        [".", "annotations", "Annotations"].map(|name| folder.join(name)).into_iter().filter(|place| place.is_dir())
    {
        let all = entries(&place)?.into_iter().filter(|path| {
            !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == LISTING)
        });
        // A table without coordinates holds splits or notes.
        let found: Vec<PathBuf> = all.filter(|path| is_document(path) || is_table(path) && has_shapes(path)).collect();
        if !found.is_empty() {
            return Ok(found.iter().map(|path| path.components().collect()).collect());
        }
    }
    Ok(Vec::new())
}
